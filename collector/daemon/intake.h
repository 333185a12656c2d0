// Takes in the streams, within the limits, and keeps a journal of each. It runs on the event loop.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "collector/daemon/ledger_finisher.h"
#include "collector/daemon/ledger_folder.h"
#include "collector/daemon/roster.h"
#include "collector/server/server.h"
#include "collector/session/journal.h"

namespace heapledger::daemon {

struct Limits {
  // An owner other than the collector's user gets at most three quarters of them.
  size_t max_processes = 4096;
  size_t max_sites = size_t{1} << 22;  // Of one process.
  // Of all processes' tables. Beyond it, the largest process of the largest owner is refused.
  size_t max_memory_bytes = size_t{2} << 30;
  size_t max_binaries = 1024;  // Kept open for one owner.
};

class Intake : public server::Sink {
 public:
  Intake(const Limits& limits, LedgerFolder& folder, LedgerFinisher& finisher, Roster& roster)
      : limits_(limits), folder_(folder), finisher_(finisher), roster_(roster) {}

  absl::Status on_chunk(const server::Client& client, const ledger::Chunk& chunk) override;
  void on_file(const server::Client& client, wire::Passed what, os::Descriptor file) override;
  void on_close(const server::Client& client, const absl::Status& why) override;

  // To be called about twice a second: keeps the journals within the disk limit, and writes those
  // again that have failed.
  void tend_journals();
  // Ends every ledger, with its process still running.
  void stop();

 private:
  struct Owner {
    size_t processes = 0;
    size_t footprint = 0;
    session::BinaryPool pool;
  };

  struct Entry {
    std::shared_ptr<session::Session> process;
    Owner* owner = nullptr;
    size_t footprint = 0;
    std::string path{};  // Empty until the Process record has come.
    uint64_t hold = 0;   // On the path, in the folder.
    std::optional<session::Journal> journal{};
    uint64_t room_needed = 0;  // For a journal that the disk limit has removed.
    absl::Status refusal{};
    bool is_near_limit = false;
  };

  absl::StatusOr<Entry*> admit(const server::Client& client);
  void record(Entry& entry, const ledger::Chunk& chunk);
  void snapshot_if_near_limit(Entry& entry);
  void set_footprint(Entry& entry, size_t bytes);
  void refuse_largest();
  void remember_refusal(const server::Client& client, const absl::Status& why);
  void finish(Entry& entry, const absl::Status& why, bool collector_is_stopping);
  void shrink_journals(uint64_t& total_bytes);

  const Limits limits_;
  LedgerFolder& folder_;
  LedgerFinisher& finisher_;
  Roster& roster_;
  std::unordered_map<uint64_t, Entry> entries_;  // By stream.
  std::map<std::string, Owner> owners_;
  uint64_t last_serial_ = 0;
  // A process that was refused for what it sent would only send it again, and replace its ledger.
  using StreamOfOwner = std::pair<std::string, uint64_t>;
  std::map<StreamOfOwner, absl::Status> refusals_;
  std::deque<StreamOfOwner> refusal_order_;
};

}  // namespace heapledger::daemon
