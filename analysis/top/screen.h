#pragma once

#include "analysis/top/live_table.h"

namespace heapledger::analysis {

// `top` on a terminal, until the user quits. It outlasts a collector that goes away, but fails if
// there is none at the start. Unimplemented means that the terminal is of an unknown type.
absl::Status show_top(const TopOptions& options);

}  // namespace heapledger::analysis
