// heapledger top, snapshot and set, which ask a collector. Each returns the exit status.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "analysis/profile/selection.h"
#include "analysis/top/live_table.h"

namespace heapledger::cli {

// How long a process has to answer, unless --timeout says otherwise.
inline constexpr uint32_t kUsualTimeoutSeconds = 5;
inline constexpr uint32_t kScanTimeoutSeconds = 60;

struct AskOptions {
  std::string address;
  std::string token_file;
  std::string host;
  analysis::Selection selection;
  daemon::Command command;
  analysis::SortOrder order = analysis::SortOrder::kBytes;
  std::chrono::milliseconds timeout{0};
  bool once = false;
  std::string output;
};

int top(const AskOptions& options);
int snapshot(const AskOptions& options);
int set_mode(const AskOptions& options);

}  // namespace heapledger::cli
