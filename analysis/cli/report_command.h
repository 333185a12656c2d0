// heapledger report, and the reading and writing that the other analysis commands share with it.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "analysis/base/output.h"
#include "analysis/cli/analysis_options.h"
#include "collector/ledger/ledger.h"

namespace heapledger::cli {

// Returns the exit status.
int report(const std::vector<std::string>& paths, const AnalysisOptions& options);

// Writes to --out, or else to `default_fd`. Returns whether the gates passed.
absl::StatusOr<bool> print_report(ledger::Ledger& ledger, const AnalysisOptions& options,
                                  int default_fd);

// The processes of all the files, and of the ledgers in the folders.
absl::StatusOr<ledger::Ledger> read_ledgers(const std::vector<std::string>& paths,
                                            const AnalysisOptions& options);

using Writer = std::function<void(analysis::Output& out, bool colour)>;

// Writes what the options ask for where they ask for it, and says on stderr which gates failed
// if the output will not.
absl::Status deliver(const AnalysisOptions& options, int default_fd,
                     std::span<const analysis::GateResult> gates, const Writer& write);

absl::Status write_to(int fd, const std::string& name, const Writer& write);

bool is_same_file(const std::string& left, const std::string& right);

}  // namespace heapledger::cli
