// The options that choose among processes.
#pragma once

#include "analysis/cli/option_adder.h"
#include "analysis/profile/selection.h"

namespace heapledger::cli {

// --service and --pid
void add_process_options(const OptionAdder& adder, analysis::Selection& selection);

// Those, and --label, --from and --until, for the commands that read ledgers.
void add_selection_options(CLI::App& command, analysis::Selection& selection);

}  // namespace heapledger::cli
