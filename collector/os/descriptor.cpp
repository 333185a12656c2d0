#include "collector/os/descriptor.h"

#include <unistd.h>

#include <system_error>

namespace heapledger::os {

void Descriptor::reset(int fd) {
  const int saved_errno = errno;
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
  errno = saved_errno;
}

absl::Status system_error(const std::string& what, int error) {
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
          what + ": " + std::generic_category().message(error)};
}

bool write_all(int fd, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace heapledger::os
