// The analysis within `heapledger collect`: names for its ledgers, and answers to its askers.
#pragma once

#include <mutex>

#include "analysis/live/attributor.h"
#include "analysis/live/metrics.h"
#include "analysis/live/name_cache.h"
#include "collector/daemon/daemon.h"

namespace heapledger::analysis {

struct Monitor {
  Monitor(NameReader reader, const SymbolOptions& options) : names(std::move(reader), options) {}

  daemon::Services services();

  daemon::Roster roster;
  NameCache names;
  Attributor attributor{names};
  Metrics metrics;
  std::timed_mutex one_report;  // The HTML report copies every process that it is about.
};

}  // namespace heapledger::analysis
