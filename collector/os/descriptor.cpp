#include "collector/os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <optional>
#include <system_error>

namespace heapledger::os {
namespace {

constinit std::optional<std::vector<std::string>> allowed_folders;  // Each ends with a slash.

std::string real_path(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  return realpath(path.c_str(), real.data()) == nullptr ? "" : real.data();
}

bool may_open(const std::string& path) {
  if (!allowed_folders) return true;
  const std::string real = real_path(path);
  return std::ranges::any_of(*allowed_folders,
                             [&](const std::string& folder) { return real.starts_with(folder); });
}

}  // namespace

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
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

Descriptor open_regular_file(const std::string& path) {
  struct stat file {};
  if (!may_open(path) || stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

void open_only_within(const std::vector<std::string>& folders) {
  allowed_folders.emplace();
  for (const std::string& folder : folders) {
    const std::string real = real_path(folder);
    if (!real.empty()) allowed_folders->push_back(real == "/" ? real : real + "/");
  }
}

std::string read_start(const std::string& path, size_t limit) {
  return read_start(open_regular_file(path), limit);
}

std::string read_start(const Descriptor& file, size_t limit) {
  std::string text;
  std::array<char, 8192> buffer{};
  while (file && text.size() < limit) {
    const ssize_t count =
        read(file.get(), buffer.data(), std::min(buffer.size(), limit - text.size()));
    if (count <= 0) break;
    text.append(buffer.data(), count);
  }
  return text;
}

absl::StatusOr<std::string> installed_file(const std::string& name) {
  std::array<char, PATH_MAX> own{};
  if (readlink("/proc/self/exe", own.data(), own.size() - 1) < 0) {
    return system_error("cannot find " + name + " without /proc/self/exe");
  }
  std::string_view prefix = own.data();
  for (int level = 0; level < 2; ++level) prefix = prefix.substr(0, prefix.rfind('/'));
  std::string path = std::string(prefix) + "/" + name;
  if (access(path.c_str(), R_OK) != 0) return system_error("cannot read " + path);
  return path;
}

size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

}  // namespace heapledger::os
