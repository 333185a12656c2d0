// What `run` and `attach` share: the recording options, the ledger's file, and the report.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "analysis/cli/analysis_options.h"
#include "collector/os/replacement_file.h"
#include "collector/session/recording.h"
#include "collector/wire/options.h"

namespace heapledger::cli {

// The recording flags that were given, by their variables.
using Settings = std::map<std::string, std::string>;

// Flags override inherited variables. The result points into both.
absl::StatusOr<wire::Options> parse_recording_options(const Settings& flags,
                                                      const AnalysisOptions& analysis);

// The ledger's file: checked before the recording starts, a journal meanwhile, compact at the end.
class LedgerOutput {
 public:
  LedgerOutput(std::string_view pattern, const std::string& program);

  absl::Status prepare(pid_t pid, const AnalysisOptions& analysis);
  void start_journal(session::Recording& recording);

  // Names the frames, saves the ledger and prints the report to --out or else to `report_fd`.
  // Returns whether the gates have passed.
  absl::StatusOr<bool> save_and_report(ledger::Ledger& ledger, const AnalysisOptions& analysis,
                                       int report_fd);

 private:
  std::string path_;
  std::optional<os::ReplacementFile> file_;
};

}  // namespace heapledger::cli
