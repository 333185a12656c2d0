#include "collector/session/kept_binaries.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <optional>
#include <set>

#include "collector/os/elf_facts.h"
#include "collector/os/other_process.h"
#include "collector/os/other_root.h"

namespace heapledger::session {

struct KeptFile {
  os::Descriptor descriptor;
  std::string identity;
  std::string stamp;
  bool has_name = false;  // Whether someone can still open it and write over it.
};

namespace {

std::string stamp_of(uint64_t bytes, uint64_t modified_ns) {
  return absl::StrCat("stamp ", bytes, " ", modified_ns);
}

std::string stamp_of(const struct stat& file) {
  constexpr uint64_t kNsInSecond = 1'000'000'000;
  return stamp_of(file.st_size, file.st_mtim.tv_sec * kNsInSecond + file.st_mtim.tv_nsec);
}

std::string identity_of(const std::string& build_id, const std::string& stamp) {
  return build_id.empty() ? stamp : "build " + build_id;
}

std::string identity_of(const ledger::Module& module) {
  return identity_of(module.build_id, stamp_of(module.file_bytes, module.modified_ns));
}

std::shared_ptr<const KeptFile> examine(os::Descriptor descriptor) {
  struct stat file {};
  if (fstat(descriptor.get(), &file) != 0 || !S_ISREG(file.st_mode)) return nullptr;
  const std::optional<os::ElfFacts> elf = os::read_elf_facts(descriptor.get());
  if (!elf) return nullptr;
  const std::string stamp = stamp_of(file);
  return std::make_shared<KeptFile>(KeptFile{
      std::move(descriptor), identity_of(elf->build_id, stamp), stamp, file.st_nlink != 0});
}

bool is_unchanged(const KeptFile& kept) {
  struct stat file {};
  return fstat(kept.descriptor.get(), &file) == 0 && stamp_of(file) == kept.stamp;
}

}  // namespace

std::shared_ptr<const KeptFile> BinaryPool::find(const std::string& identity) const {
  const auto found = files_.find(identity);
  return found == files_.end() ? nullptr : found->second.lock();
}

bool BinaryPool::add(const std::string& identity, const std::shared_ptr<const KeptFile>& file) {
  if (files_.size() >= capacity_) {
    std::erase_if(files_, [](const auto& entry) { return entry.second.expired(); });
  }
  if (files_.size() >= capacity_ && !files_.contains(identity)) return false;
  files_[identity] = file;
  return true;
}

std::shared_ptr<const KeptFile> KeptBinaries::share(const std::string& identity,
                                                    const BinaryPool& pool) {
  std::shared_ptr<const KeptFile> file = pool.find(identity);
  if (!file || !is_unchanged(*file)) return nullptr;
  return files_[identity] = std::move(file);
}

void KeptBinaries::keep_passed(os::Descriptor file, BinaryPool& pool) {
  const std::shared_ptr<const KeptFile> passed = examine(std::move(file));
  if (!passed) return;
  const std::shared_ptr<const KeptFile> known = share(passed->identity, pool);
  const bool is_better = !known || (known->has_name && !passed->has_name);
  if (is_better && pool.add(passed->identity, passed)) files_[passed->identity] = passed;
}

void KeptBinaries::keep_announced(const ledger::Module& module, pid_t pid, BinaryPool& pool) {
  const std::string identity = identity_of(module);
  if (!module.path.starts_with('/') || share(identity, pool)) return;
  for (const std::string& root : {std::string(), absl::StrCat("/proc/", pid, "/root")}) {
    const std::shared_ptr<const KeptFile> file =
        examine(os::open_regular_file(root + os::resolve_within(root, module.path)));
    if (!file || file->identity != identity) continue;
    if (pool.add(identity, file)) files_[identity] = file;
    return;
  }
}

void KeptBinaries::keep_mapped(std::span<const ledger::Module> modules, pid_t pid,
                               BinaryPool& pool) {
  std::set<std::string> wanted;
  std::set<uint64_t> sizes;
  for (const ledger::Module& module : modules) {
    if (!module.path.starts_with('/') || module.role == wire::ModuleRole::kInterposer ||
        module.is_python())
      continue;
    if (share(identity_of(module), pool)) continue;
    wanted.insert(identity_of(module));
    sizes.insert(module.file_bytes);
  }
  if (wanted.empty()) return;
  const auto has_wanted_size = [&](uint64_t bytes) {
    return sizes.contains(bytes) || sizes.contains(0);
  };
  for (const os::MappedFile& mapped : os::mapped_code_files(pid)) {
    const std::shared_ptr<const KeptFile> file =
        examine(os::open_mapped_file(pid, mapped, has_wanted_size));
    if (file && wanted.erase(file->identity) != 0 && pool.add(file->identity, file))
      files_[file->identity] = file;
  }
}

int KeptBinaries::open(const ledger::Module& module) const {
  const auto found = files_.find(identity_of(module));
  if (found == files_.end()) return -1;
  const KeptFile& kept = *found->second;
  os::Descriptor copy(fcntl(kept.descriptor.get(), F_DUPFD_CLOEXEC, 0));
  if (is_unchanged(kept)) return copy.release();
  // It was touched, or written over in place.
  const std::optional<os::ElfFacts> elf = os::read_elf_facts(copy.get());
  return elf && !elf->build_id.empty() && elf->build_id == module.build_id ? copy.release() : -1;
}

}  // namespace heapledger::session
