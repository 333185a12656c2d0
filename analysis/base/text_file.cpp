#include "analysis/base/text_file.h"

#include <absl/strings/strip.h>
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

// iconv takes the byte order from the mark, and drops that.
std::optional<std::string> from_utf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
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

std::optional<std::string> decoded(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return from_utf16(std::move(bytes));
  return std::string(absl::StripPrefix(bytes, "\xef\xbb\xbf"));
}

}  // namespace

absl::StatusOr<std::string> read_text_file(const std::string& path) {
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return os::system_error("cannot read " + path);
  std::string bytes;
  std::array<char, 65536> buffer;
  while (const ssize_t count = read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0) return os::system_error("cannot read " + path);
    bytes.append(buffer.data(), count);
    if (bytes.size() > kMaxFileBytes) {
      return absl::InvalidArgumentError(path + ": larger than " + format_bytes(kMaxFileBytes));
    }
  }
  std::optional<std::string> text = decoded(std::move(bytes));
  if (!text || text->find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        path + ": not a text file in UTF-8, or in UTF-16 with a byte-order mark");
  }
  // No editor shows these, and a pattern that holds one would silently match nothing.
  for (const Line& line : meaningful_lines(*text)) {
    for (const auto& [character, name] :
         {std::pair("\u00a0", "no-break space"), {"\ufeff", "byte-order mark"}}) {
      if (line.text.find(character) == std::string_view::npos) continue;
      return line_error(path, line, cat("this line holds a ", name, "; type it again"));
    }
  }
  return *std::move(text);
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

std::string_view without_comment(std::string_view line) {
  return trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

std::string_view unquoted(std::string_view text) {
  const bool has_quotes =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return has_quotes ? text.substr(1, text.size() - 2) : text;
}

std::string in_quotes(std::string_view text) { return cat("\"", truncated(text, 60), "\""); }

absl::Status line_error(std::string_view file, const Line& line, const std::string& cause) {
  return absl::InvalidArgumentError(
      printable(std::string(file) + ":" + std::to_string(line.number) + ": " + cause));
}

}  // namespace heapledger::analysis
