// From the paths on a command line to one ledger.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "analysis/cli/analysis_options.h"
#include "collector/ledger/ledger.h"

namespace heapledger::cli {

// The selected processes of all the files, and of the ledgers in the folders. A file in a folder
// that cannot be read is a loss, and no error.
absl::StatusOr<ledger::Ledger> read_ledgers(const std::vector<std::string>& paths,
                                            const AnalysisOptions& options);

}  // namespace heapledger::cli
