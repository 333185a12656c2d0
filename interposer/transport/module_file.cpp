#include "interposer/transport/module_file.h"

#include <array>

#include "interposer/platform/file.h"
#include "interposer/stack/modules.h"
#include "interposer/transport/connection.h"

namespace heapledger::module_file {
namespace {

constexpr off_t kLargestCopy = off_t{1} << 20;

bool pass_copy(const File& file, const struct stat& status) {
  // Beyond the limit on file size, copying would raise SIGXFSZ.
  if (static_cast<rlim_t>(status.st_size) > resource_limit(RLIMIT_FSIZE).rlim_cur) return false;
  const File copy(kernel(SYS_memfd_create, "heapledger", MFD_CLOEXEC));
  const std::array times = {status.st_atim, status.st_mtim};
  return copy &&
         kernel(SYS_sendfile, copy.descriptor(), file.descriptor(), nullptr, status.st_size) ==
             status.st_size &&
         kernel(SYS_utimensat, copy.descriptor(), nullptr, times.data(), 0) == 0 &&
         connection::pass(wire::Passed::kBinary, copy.descriptor());
}

}  // namespace

bool is_at_risk(uint32_t module) {
  const std::string_view path = modules::get(module).record.path;
  return path.starts_with('/') && !path.starts_with("/usr/") && !path.starts_with("/lib") &&
         modules::get(module).record.role != wire::ModuleRole::kInterposer;
}

void pass(uint32_t module, bool may_be_overwritten) {
  const File file(modules::get(module).record.path.data(), O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (kernel(SYS_fstat, file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  if (may_be_overwritten && status.st_size <= kLargestCopy && pass_copy(file, status)) return;
  connection::pass(wire::Passed::kBinary, file.descriptor());
}

}  // namespace heapledger::module_file
