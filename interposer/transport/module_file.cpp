#include "interposer/transport/module_file.h"

#include <algorithm>
#include <array>
#include <optional>

#include "interposer/platform/buffer.h"
#include "interposer/platform/file.h"
#include "interposer/stack/modules.h"
#include "interposer/transport/connection.h"
#include "interposer/transport/hidden_descriptor.h"

namespace heapledger::module_file {
namespace {

constexpr off_t kLargestCopy = off_t{1} << 20;

constinit Buffer<uint32_t> postponed;
constinit std::optional<bool> shares_files;  // With the collector of this connection.

bool pass_copy(const File& file, const struct stat& status) {
  // Beyond the limit on file size, copying would raise SIGXFSZ.
  if (static_cast<rlim_t>(status.st_size) > resource_limit(RLIMIT_FSIZE).rlim_cur) return false;
  const File copy = forbidden_calls[SYS_memfd_create]
                        ? File("/dev/shm", O_TMPFILE | O_RDWR, 0600)
                        : File(kernel(SYS_memfd_create, "heapledger", MFD_CLOEXEC));
  const std::array times = {status.st_atim, status.st_mtim};
  return copy &&
         kernel(SYS_sendfile, copy.descriptor(), file.descriptor(), nullptr, status.st_size) ==
             status.st_size &&
         kernel(SYS_utimensat, copy.descriptor(), nullptr, times.data(), 0) == 0 &&
         connection::pass(wire::Passed::kBinary, copy.descriptor());
}

// False if it should be tried again.
bool try_to_pass(uint32_t module, bool may_be_overwritten) {
  const File file(modules::get(module).record.path.data(), O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (kernel(SYS_fstat, file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return true;
  return (may_be_overwritten && status.st_size <= kLargestCopy && pass_copy(file, status)) ||
         connection::pass(wire::Passed::kBinary, file.descriptor());
}

bool is_the_systems(std::string_view path) {
  return path.starts_with("/usr/") || path.starts_with("/lib");
}

bool is_same_file(const char* one, const char* other) {
  struct stat first {};
  struct stat second {};
  return kernel(SYS_newfstatat, AT_FDCWD, one, &first, 0) == 0 &&
         kernel(SYS_newfstatat, AT_FDCWD, other, &second, 0) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// False also if that cannot be told, as when it is in another PID namespace or another user's.
bool collector_shares_our_files() {
  ucred peer{};
  socklen_t bytes = sizeof peer;
  kernel(SYS_getsockopt, hidden::stream.number(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
  const auto shares = [&](std::string_view entry, const char* ours) {
    Text<32> theirs;
    theirs << "/proc/" << peer.pid << entry;
    return is_same_file(theirs.c_str(), ours);
  };
  return peer.pid != 0 && shares("/root", "/") && shares("/ns/mnt", "/proc/self/ns/mnt");
}

}  // namespace

bool is_at_risk(uint32_t module) {
  const std::string_view path = modules::get(module).record.path;
  const wire::ModuleRole role = modules::get(module).record.role;
  const bool has_symbols =
      role == wire::ModuleRole::kLibrary || role == wire::ModuleRole::kExecutable;
  if (!path.starts_with('/') || !has_symbols) return false;
  if (!is_the_systems(path)) return true;
  if (!shares_files) shares_files = collector_shares_our_files();
  return !*shares_files;
}

void pass(uint32_t module, bool may_be_overwritten) {
  const bool needs_copy = may_be_overwritten && !is_the_systems(modules::get(module).record.path);
  if (!try_to_pass(module, needs_copy) && std::ranges::count(postponed, module) == 0) {
    postponed.push_back(module);
  }
}

void pass_postponed() {
  while (!postponed.empty() && connection::is_being_read() &&
         try_to_pass(postponed.back(), false)) {
    postponed.pop_back();
  }
}

void start_over() {
  postponed = {};
  shares_files.reset();
}

}  // namespace heapledger::module_file
