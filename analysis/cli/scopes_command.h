#pragma once

#include <string>
#include <vector>

#include "analysis/cli/analysis_options.h"

namespace heapledger::cli {

// heapledger scopes. Returns the exit status.
int show_scopes(const std::vector<std::string>& paths, const AnalysisOptions& options);

}  // namespace heapledger::cli
