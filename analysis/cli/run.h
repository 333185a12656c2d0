// `heapledger run`, from its parsed options on.
#pragma once

#include <string>
#include <vector>

#include "analysis/cli/recording.h"

namespace heapledger::cli {

struct RunOptions {
  std::vector<std::string> command;
  Settings recording;
  AnalysisOptions analysis;
  bool pinpoint = false;
  uint64_t linger_us = 2'000'000;
  // Whether an option names one of this process's descriptors, as /dev/stdout does.
  bool uses_inherited_descriptors = false;
};

// Returns the exit status.
int run_program(RunOptions& options);

}  // namespace heapledger::cli
