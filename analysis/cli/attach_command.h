// `heapledger attach`, from its parsed options on.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>

#include "analysis/cli/recording.h"

namespace heapledger::cli {

struct AttachOptions {
  pid_t pid = 0;
  std::optional<std::chrono::milliseconds> duration;
  bool trusts_seccomp = false;
  std::string collector;
  std::string token_file;
  Settings recording;
  AnalysisOptions analysis;
};

// Returns the exit status.
int attach_to_process(AttachOptions& options);

}  // namespace heapledger::cli
