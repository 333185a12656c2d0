#pragma once

#include <map>
#include <mutex>
#include <string>

#include "analysis/live/name_reader.h"

namespace heapledger::analysis {

// The packages that the collector has looked up, so that each file costs one reading of the
// records.
class PackageCache {
 public:
  // Gives the modules of a Python process their packages. Any thread may call this.
  void add_to(Names& names, const ledger::Stacks& stacks, const NameReader& reader);

 private:
  std::mutex mutex_;
  std::map<std::string, Package> by_module_key_;
};

}  // namespace heapledger::analysis
