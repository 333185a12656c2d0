// File descriptors with an owner, and system errors as statuses.
#pragma once

#include <absl/status/statusor.h>

#include <cerrno>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace heapledger::os {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Descriptor() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  // Leaves errno alone.
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// "WHAT: No such file or directory"
absl::Status system_error(const std::string& what, int error = errno);

// False, with errno set, unless every byte was written. It waits for room even where the descriptor
// does not block: a program may leave the stderr that it shares with us so.
bool write_all(int fd, std::span<const uint8_t> bytes);

// Opens a regular file for reading. Anything else is left unopened, since opening may have effects.
Descriptor open_regular_file(const std::string& path);

// From now on that function opens only what lies in these folders, after links are followed. For a
// process with one thread.
void open_only_within(const std::vector<std::string>& folders);

// Up to `limit` bytes of a file's start; empty if it cannot be read.
std::string read_start(const std::string& path, size_t limit);
std::string read_start(const Descriptor& file, size_t limit);

// The path of a readable file of this installation, such as "lib/libheapledger.so".
absl::StatusOr<std::string> installed_file(const std::string& name);

// Lifts the soft limit on descriptors to the hard one, and returns it. Children inherit it.
size_t raise_descriptor_limit();

}  // namespace heapledger::os
