// Writing a result in the form, and to the place, that the options ask for.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>
#include <string_view>

#include "analysis/base/output.h"
#include "analysis/cli/analysis_options.h"

namespace heapledger::cli {

// `Result` is analysis::Report or analysis::DiffReport, and `newest` the run that it is about. It
// goes to --out, or else to `default_fd`. Failed gates are told on stderr if a person might
// otherwise not see them.
template <class Result>
absl::Status deliver(const Result& result, const analysis::Profile& newest,
                     const AnalysisOptions& options, int default_fd);

using Writer = std::function<void(analysis::Output& out, bool colour)>;

// "-" is stdout. A private file is for its owner alone, like a ledger.
absl::Status write_to_path(const std::string& path, const Writer& write, bool is_private = false);

// The format that a file's name suggests; text if it suggests none.
Format format_of_name(std::string_view path);

// Fails if an output of the options is the file at `path`. `content` is like "the ledger".
absl::Status check_not_replaced(std::string_view content, const std::string& path,
                                const AnalysisOptions& options);

}  // namespace heapledger::cli
