// `heapledger collect`, from its parsed options on.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "analysis/cli/analysis_options.h"
#include "collector/daemon/daemon.h"

namespace heapledger::cli {

struct CollectOptions {
  std::vector<std::string> addresses;
  std::string http;
  std::string group;
  std::string token_file;
  std::string http_token_file;
  bool verbose = false;
  uint64_t max_memory_bytes = 0;  // Unless it was given.
  daemon::DaemonOptions daemon;  // Only the folder and the limits; the rest follows from the above.
  AnalysisOptions analysis;
};

// Returns the exit status.
int collect(CollectOptions& options);

// The word in the file, or without a path, HEAPLEDGER_TOKEN. May be empty.
absl::StatusOr<std::string> read_token(const std::string& path);

// The default one if `text` is empty.
absl::StatusOr<server::Address> address_or_default(const std::string& text);

}  // namespace heapledger::cli
