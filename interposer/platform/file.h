// Files, through direct system calls.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"
#include "interposer/platform/text.h"

namespace heapledger {

// Owns a descriptor, or holds the negative error number of the call that failed to make one.
class File {
 public:
  explicit File(long descriptor) : descriptor_(static_cast<int>(descriptor)) {}
  explicit File(const char* path, int flags = O_RDONLY, mode_t mode = 0)
      : File(kernel(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, mode)) {}
  ~File() {
    if (descriptor_ >= 0) kernel(SYS_close, descriptor_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  // Visits each line, cut to the size of `scratch`. False if reading failed.
  [[nodiscard]] bool for_each_line(std::span<char> scratch,
                                   FunctionRef<void(std::string_view)> visit) const;

 private:
  int descriptor_;
};

// The same for any source. `read` returns how many bytes it has stored, or a negative error number.
bool for_each_line(FunctionRef<long(std::span<char>)> read, std::span<char> scratch,
                   FunctionRef<void(std::string_view)> visit);

// Visits the numbers that name entries of a folder in /proc, until `visit` returns false. False
// then, or if the folder cannot be read.
bool for_each_number_in(const char* path, FunctionRef<bool(int)> visit);

// The start of a file, as much as fits. Empty on failure.
std::string_view read_start(int descriptor, std::span<char> into);

// The decimal number in the field with that index, where blanks separate fields; 0 if it is none.
uint64_t number_in_field(std::string_view text, size_t index);

// The number after "`label`:" in a file like /proc/PID/status; 0 if it has no such line. Empty if
// the file cannot be read.
std::optional<uint64_t> number_in_status(const char* path, std::string_view label);

// What /proc/PID/stat says of a process.
struct ProcessStatus {
  uint64_t pid = 0;  // In the namespace that /proc was mounted for.
  bool first_thread_ended = false;
  uint64_t threads = 0;
  uint64_t start_ticks = 0;
  uint64_t resident_bytes = 0;
  uint64_t wait_status = 0;
};
ProcessStatus read_process_status(int stat_descriptor);

inline uint64_t modified_ns(const struct stat& status) {
  return static_cast<uint64_t>(status.st_mtim.tv_sec) * 1000 * kSecond +
         static_cast<uint64_t>(status.st_mtim.tv_nsec);
}

// Paths are built on small stacks, and longer ones are cut.
using Path = Text<1024>;

// Makes `path` absolute against the working folder.
Path absolute_path(std::string_view path);

// Describes an error number. Unlike strerror it never allocates.
std::string_view error_text(long error);

}  // namespace heapledger
