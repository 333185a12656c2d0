// The labels by which metrics and profiles tell processes apart.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "collector/ledger/ledger.h"

namespace heapledger::analysis {

using LabelSet = std::vector<std::pair<std::string, std::string>>;

// The value that stands for all beyond a bound.
inline constexpr const char* kOtherLabel = "(other)";

// The program, the service, and then the user's labels, under keys that Prometheus accepts and that
// are not ours.
LabelSet label_set_of(const ledger::Process& process);

}  // namespace heapledger::analysis
