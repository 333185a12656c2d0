// How top, snapshot and set talk to a collector: one Command after the Hello, on the socket that
// programs use too, and then one Answer.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "collector/ledger/stored_records.h"
#include "collector/server/address.h"

namespace heapledger::daemon {

enum class Verb : uint8_t {
  kListProcesses,
  kListScopes,
  kListSites,
  kShowSite,
  kSnapshot,
  kSetMode,
  kCount
};

struct Command {
  static constexpr wire::RecordType kType = ledger::kCommandType;
  Verb verb = Verb::kListProcesses;
  uint32_t patience_ms = 0;  // How long the collector may wait for the process, or for names.
  // Each of these ends with a zero byte. Without any, every process is listed.
  std::string_view pids{};
  std::string_view services{};
  std::string_view host{};  // Tells apart processes with one pid; may be empty.
  bool scan = false;
  wire::Mode mode = wire::Mode::kFull;
  // For the tables of one process: its serial number, the scope whose sites are wanted (empty for
  // all), and the site whose stack is.
  uint64_t serial = 0;
  std::string_view scope{};
  uint64_t site = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.verb, self.patience_ms, self.pids, self.services, self.host, self.scan,
                 self.mode, self.serial, self.scope, self.site);
  }
};

struct Answer {
  std::string remark;  // For the user.
  std::string body;
  bool is_partial = false;  // It failed for some of the processes, as the remark says.
};

struct Collector {
  server::Address address;
  std::string token;
};

absl::StatusOr<Answer> send_command(const Collector& collector, const Command& command);

// The collector's side.
void send_answer(int socket, const absl::StatusOr<Answer>& answer);

}  // namespace heapledger::daemon
