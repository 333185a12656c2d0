// Which processes a command is about.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "collector/ledger/drop_list.h"
#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

// A process must meet every kind of condition that is given, and one of each list.
struct Selection {
  std::vector<std::string> services;
  std::vector<uint32_t> pids;  // Its own, or that on the collector's host.
  std::map<std::string, std::string> labels;
  uint64_t from_unix_us = 0;  // It ran at some time between these.
  uint64_t until_unix_us = UINT64_MAX;

  [[nodiscard]] bool takes(const ledger::Process& process) const;
  [[nodiscard]] bool may_take(const ledger::Drops& drops) const;
};

}  // namespace heapledger::analysis
