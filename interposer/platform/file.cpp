#include "interposer/platform/file.h"

#include <dirent.h>

#include <array>
#include <cstring>

#include "collector/wire/option_values.h"

namespace heapledger {

bool File::for_each_line(std::span<char> scratch, FunctionRef<void(std::string_view)> visit) const {
  const auto read = [&](std::span<char> into) {
    return kernel(SYS_read, descriptor_, into.data(), into.size());
  };
  return heapledger::for_each_line(read, scratch, visit);
}

bool for_each_line(FunctionRef<long(std::span<char>)> read, std::span<char> scratch,
                   FunctionRef<void(std::string_view)> visit) {
  size_t held = 0;
  bool in_overlong_line = false;
  for (;;) {
    const long got = read(scratch.subspan(held));
    if (got <= 0) return got == 0;
    std::string_view rest(scratch.data(), held + static_cast<size_t>(got));
    while (rest.find('\n') != std::string_view::npos) {
      const std::string_view line = wire::take_until(rest, '\n');
      if (!in_overlong_line) visit(line);
      in_overlong_line = false;
    }
    if (rest.size() == scratch.size()) {
      if (!in_overlong_line) visit(rest);
      in_overlong_line = true;
      rest.remove_prefix(rest.size());
    }
    held = rest.size();
    std::memmove(scratch.data(), rest.data(), held);
  }
}

bool for_each_number_in(const char* path, FunctionRef<bool(int)> visit) {
  const File folder(path, O_RDONLY | O_DIRECTORY);
  alignas(dirent64) std::array<char, 4096> entries;
  for (;;) {
    const long got = kernel(SYS_getdents64, folder.descriptor(), entries.data(), entries.size());
    if (got <= 0) return got == 0;
    for (long at = 0; at < got;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[static_cast<size_t>(at)]);
      at += entry.d_reclen;
      uint64_t number = 0;
      if (wire::parse_number(entry.d_name, 10, number) && !visit(static_cast<int>(number)))
        return false;
    }
  }
}

std::string_view read_start(int descriptor, std::span<char> into) {
  const long got = kernel(SYS_pread64, descriptor, into.data(), into.size(), 0);
  return {into.data(), got > 0 ? static_cast<size_t>(got) : 0};
}

uint64_t number_in_field(std::string_view text, size_t index) {
  text = wire::take_until(text, '\n');
  for (size_t i = 0; i < index; ++i) wire::take_until(text, ' ');
  uint64_t number = 0;
  wire::parse_number(wire::take_until(text, ' '), 10, number);
  return number;
}

std::optional<uint64_t> number_in_status(const char* path, std::string_view label) {
  std::array<char, 1024> scratch;
  uint64_t number = 0;
  const bool was_read = File(path).for_each_line(scratch, [&](std::string_view line) {
    if (consume_prefix(line, label) && consume_prefix(line, ":\t")) {
      wire::parse_number(line, 10, number);
    }
  });
  return was_read ? std::optional(number) : std::nullopt;
}

ProcessStatus read_process_status(int stat_descriptor) {
  std::array<char, 768> scratch;
  std::string_view text = read_start(stat_descriptor, scratch);
  const uint64_t pid = number_in_field(text, 0);
  text.remove_prefix(text.rfind(')') + 1);  // The name before it may hold blanks.
  const auto field = [&](size_t number_in_manual) {
    return number_in_field(text, number_in_manual - 2);
  };
  return {.pid = pid,
          .first_thread_ended = text.starts_with(" Z"),
          .threads = field(20),
          .start_ticks = field(22),
          .resident_bytes = field(24) * page_size(),
          .wait_status = field(52)};
}

Path absolute_path(std::string_view path) {
  Path result;
  if (!path.starts_with('/')) {
    std::array<char, sizeof result> folder;
    if (kernel(SYS_getcwd, folder.data(), folder.size()) > 0) result << folder.data() << "/";
    while (consume_prefix(path, "./")) {
    }
  }
  result << path;
  return result;
}

std::string_view error_text(long error) {
  switch (error < 0 ? -error : error) {
    case ENOENT:
      return "no such file or folder";
    case ENOTDIR:
      return "a part of the path is not a folder";
    case EISDIR:
    case ENXIO:
      return "it is not a regular file";
    case EACCES:
    case EPERM:
      return "permission denied";
    case EROFS:
      return "the file system is read-only";
    case ENOSPC:
    case EDQUOT:
      return "no space left";
    case EFBIG:
      return "the limit on file size is reached";
    case EMFILE:
    case ENFILE:
      return "no descriptor is free";
    case ENAMETOOLONG:
      return "the name is too long";
    case ENOMEM:
      return "out of memory";
    case ECONNREFUSED:
      return "nothing listens there";
    case EPIPE:
    case ECONNRESET:
      return "the other side closed the connection";
    case EAGAIN:
    case ETIMEDOUT:
      return "it does not answer";
    default:
      return "the system refused";
  }
}

}  // namespace heapledger
