#pragma once

#include "analysis/base/output.h"
#include "analysis/top/live_table.h"

namespace heapledger::analysis {

// `top` without a terminal: every process, then the scopes and sites of the first few.
absl::Status print_top(const TopOptions& options, Output& out);

}  // namespace heapledger::analysis
