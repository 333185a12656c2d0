// `heapledger collect`: one collector for many processes, with a ledger for each.
#pragma once

#include <absl/status/status.h>
#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collector/daemon/control.h"
#include "collector/daemon/http_message.h"
#include "collector/daemon/intake.h"
#include "collector/server/address.h"

namespace heapledger::daemon {

struct DaemonOptions {
  std::vector<server::Address> addresses;
  std::optional<gid_t> group;  // Whose members may use the Unix sockets too.
  std::string token;           // Each is needed to listen where other hosts can reach.
  std::optional<server::Address> http;
  std::string http_token;
  std::string folder;
  Retention retention;
  Limits limits;
};

// What the analysis does for the daemon. Each is called on other threads than the event loop's.
struct Services {
  Annotate annotate;
  std::function<absl::StatusOr<Answer>(const Command&, const server::Client&)> answer;
  HttpHandler serve_http;
};

// Leaves SIGTERM and SIGINT for run_daemon. Call it before any thread is started.
void block_stop_signals();

// Serves until SIGTERM or SIGINT, then finishes every ledger. An error means it could not start.
absl::Status run_daemon(const DaemonOptions& options, Roster& roster, const Services& services);

}  // namespace heapledger::daemon
