#include "analysis/base/text_file.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "analysis/base/text.h"
#include "collector/os/descriptor.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kMaxFileBytes = size_t{64} << 20;

// Rules start with an ASCII character, so a zero byte betrays UTF-16 that lacks a mark.
const char* utf16_encoding(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1)) return std::nullopt;
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

absl::StatusOr<std::string> read_text_file(const std::string& path) {
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return os::system_error("cannot read " + path);
  std::optional<std::string> text = "";
  std::array<char, 65536> buffer;
  while (const ssize_t count = read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0) return os::system_error("cannot read " + path);
    text->append(buffer.data(), count);
    if (text->size() > kMaxFileBytes) {
      return absl::InvalidArgumentError(path + ": larger than " + format_bytes(kMaxFileBytes));
    }
  }
  if (const char* encoding = utf16_encoding(*text)) text = to_utf8(*std::move(text), encoding);
  if (!text || text->find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(path + ": not a text file");
  }
  // Files that were joined have marks in the middle, and web pages bring no-break spaces.
  return absl::StrReplaceAll(*text, {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}});
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\f\v\x1a";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<Line> meaningful_lines(std::string_view text) {
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t length = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trimmed(text.substr(0, length));
    if (!line.empty() && line[0] != '#') lines.push_back({number, line});
    text.remove_prefix(length);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  return lines;
}

std::string in_quotes(std::string_view text) { return cat("\"", truncated(text, 60), "\""); }

absl::Status line_error(std::string_view file, const Line& line, const std::string& cause) {
  return absl::InvalidArgumentError(
      printable(std::string(file) + ":" + std::to_string(line.number) + ": " + cause));
}

}  // namespace heapledger::analysis
