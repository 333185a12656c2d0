#include "analysis/live/package_cache.h"

#include <vector>

#include "analysis/symbols/packages.h"

namespace heapledger::analysis {

void PackageCache::add_to(Names& names, const ledger::Stacks& stacks, const NameReader& reader) {
  constexpr size_t kMostFiles = 50'000;
  if (!runs_python(stacks)) return;
  const std::lock_guard lock(mutex_);
  if (by_module_key_.size() > kMostFiles) by_module_key_.clear();
  std::vector<const ledger::Module*> unknown;
  for (const ledger::Module& module : stacks.modules) {
    if (module.path.starts_with('/') && by_module_key_.try_emplace(module_key(module)).second)
      unknown.push_back(&module);
  }
  const std::vector<Package> found = reader.read_packages(unknown);
  for (size_t index = 0; index < found.size(); ++index)
    by_module_key_[module_key(*unknown[index])] = found[index];
  for (const ledger::Module& module : stacks.modules) {
    const auto known = by_module_key_.find(module_key(module));
    if (known != by_module_key_.end()) names[known->first].package = known->second;
  }
}

}  // namespace heapledger::analysis
