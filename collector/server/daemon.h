// `heapledger collect`: one collector for many processes, with a ledger for each.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "collector/server/address.h"
#include "collector/server/ledger_finisher.h"

namespace heapledger::server {

struct DaemonOptions {
  std::vector<Address> addresses;
  std::string folder;  // Created, private, if it is missing.
  std::string token;   // Needed to listen where other hosts can reach.
  Annotate annotate;
};

// Serves until SIGTERM or SIGINT, then finishes every ledger. An error means it could not start.
absl::Status run_daemon(const DaemonOptions& options);

}  // namespace heapledger::server
