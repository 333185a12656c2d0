#include "interposer/transport/module_file.h"

#include <algorithm>
#include <array>

#include "interposer/platform/file.h"
#include "interposer/stack/modules.h"
#include "interposer/transport/memory_file.h"

namespace heapledger {
namespace {

constexpr off_t kLargestCopy = off_t{1} << 20;

bool pass_copy(Connection& connection, const File& file, const struct stat& status) {
  const File copy = memory_file_for(status.st_size);
  const std::array times = {status.st_atim, status.st_mtim};
  return copy &&
         kernel(SYS_sendfile, copy.descriptor(), file.descriptor(), nullptr, status.st_size) ==
             status.st_size &&
         kernel(SYS_utimensat, copy.descriptor(), nullptr, times.data(), 0) == 0 &&
         connection.pass(wire::Passed::kBinary, copy.descriptor());
}

bool is_the_systems(std::string_view path) {
  return path.starts_with("/usr/") || path.starts_with("/lib");
}

}  // namespace

bool ModuleFiles::try_to_pass(uint32_t module, bool may_be_overwritten) {
  const File file(modules::get(module).record.path.data(), O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (kernel(SYS_fstat, file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return true;
  return (may_be_overwritten && status.st_size <= kLargestCopy &&
          pass_copy(*connection_, file, status)) ||
         connection_->pass(wire::Passed::kBinary, file.descriptor());
}

bool ModuleFiles::is_at_risk(uint32_t module) {
  const std::string_view path = modules::get(module).record.path;
  const wire::ModuleRole role = modules::get(module).record.role;
  const bool has_symbols =
      role == wire::ModuleRole::kLibrary || role == wire::ModuleRole::kExecutable;
  if (!connection_->can_pass_descriptors() || !path.starts_with('/') || !has_symbols) return false;
  return !is_the_systems(path) || !shares_files();
}

bool ModuleFiles::shares_files() {
  if (!shares_files_) shares_files_ = connection_->collector_sees_our_files();
  return *shares_files_;
}

void ModuleFiles::pass_cgroups() {
  owes_cgroups_ = false;
  if (!connection_->can_pass_descriptors() || shares_files()) return;
  const File cgroups("/sys/fs/cgroup", O_PATH | O_DIRECTORY);
  owes_cgroups_ = cgroups && !connection_->pass(wire::Passed::kCgroups, cgroups.descriptor());
}

void ModuleFiles::pass_if_at_risk(uint32_t module, bool may_be_overwritten) {
  const bool needs_copy = may_be_overwritten && !is_the_systems(modules::get(module).record.path);
  if (is_at_risk(module) && !try_to_pass(module, needs_copy) &&
      std::ranges::count(postponed_, module) == 0) {
    postponed_.push_back(module);
  }
}

void ModuleFiles::pass_all_at_risk() {
  for (uint32_t module = 1; module <= modules::count(); ++module) pass_if_at_risk(module, false);
}

void ModuleFiles::postpone_all_at_risk() {
  for (uint32_t module = modules::count(); module != 0; --module) {
    if (is_at_risk(module)) postponed_.push_back(module);
  }
}

void ModuleFiles::pass_postponed() {
  if (owes_cgroups_ && connection_->is_being_read()) pass_cgroups();
  while (!postponed_.empty() && connection_->is_being_read() &&
         try_to_pass(postponed_.back(), false)) {
    postponed_.pop_back();
  }
}

void ModuleFiles::start_over() {
  postponed_.resize(0);
  shares_files_.reset();
}

}  // namespace heapledger
