// The analysis within `heapledger collect`: names for its ledgers, and answers to its askers.
#pragma once

#include <mutex>

#include "analysis/live/departures.h"
#include "analysis/live/metrics.h"
#include "analysis/live/name_cache.h"
#include "analysis/live/name_workers.h"
#include "analysis/profile/profile.h"
#include "collector/daemon/daemon.h"

namespace heapledger::analysis {

struct Monitor {
  Monitor(NameReader reader, const SymbolOptions& symbols, const ProfileOptions& profile)
      : options(profile), names(std::move(reader), symbols) {}

  daemon::Services services();
  void see_off(session::Session& process, const std::string& ledger_path);

  const ProfileOptions& options;
  daemon::Roster roster;
  NameCache names;
  LiveProcesses processes{roster, names, options.suppressions};
  NameWorkers name_workers;
  Metrics metrics{!options.suppressions.empty()};
  Departures departures;
  std::timed_mutex one_report;  // The HTML report copies every process that it is about.
};

}  // namespace heapledger::analysis
