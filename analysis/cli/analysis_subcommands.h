#pragma once

#include "analysis/cli/analysis_options.h"

namespace heapledger::cli {

// Adds report, diff, scopes and doctor.
void add_analysis_commands(CLI::App& app, int& exit_code);

}  // namespace heapledger::cli
