#pragma once

#include "analysis/live/monitor.h"

namespace heapledger::analysis {

// For top, snapshot and set. A process that the asker may not control does not exist for it.
absl::StatusOr<daemon::Answer> answer_command(Monitor& monitor, const daemon::Command& command,
                                              const server::Client& asker);

}  // namespace heapledger::analysis
