#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "analysis/cli/analysis_options.h"
#include "collector/ledger/ledger.h"

namespace heapledger::cli {

// heapledger report. Returns the exit status.
int report(const std::vector<std::string>& paths, AnalysisOptions options);

// Writes to --out, or else to `default_fd`. Returns whether the gates passed.
absl::StatusOr<bool> print_report(ledger::Ledger& ledger, const AnalysisOptions& options,
                                  int default_fd);

}  // namespace heapledger::cli
