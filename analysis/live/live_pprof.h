// The profile that Pyroscope and Parca scrape.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "analysis/live/live_process.h"

namespace heapledger::analysis {

// A service's processes are added up, as scrapers keep every set of labels for ever. Unless it is
// to be whole, it stays within Pyroscope's limits: the smallest sites become one sample a scope.
std::string live_pprof(std::span<const LiveProcess> processes, std::string_view default_type,
                       const std::string& heap, bool is_whole);

}  // namespace heapledger::analysis
