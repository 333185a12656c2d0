#pragma once

#include "analysis/cli/analysis_options.h"

namespace heapledger::cli {

// Adds collect, top, snapshot and set.
void add_collector_commands(CLI::App& app, int& exit_code);

}  // namespace heapledger::cli
