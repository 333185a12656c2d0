// The sessions that end up in one ledger. It runs on the event loop.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "collector/ledger/ledger.h"
#include "collector/server/server.h"
#include "collector/session/journal.h"
#include "collector/session/session.h"

namespace heapledger::session {

struct RecordedProcess {
  pid_t pid = 0;  // In the collector's namespace, unlike the process's own idea of it.
  ledger::Process process;
  std::vector<std::string> spawned;
};

class Recording : public server::Sink {
 public:
  Recording(Terms terms, std::shared_ptr<KeptBinaries> binaries, BinaryPool& pool)
      : terms_(terms), binaries_(std::move(binaries)), pool_(pool) {}

  // The journal already holds the chunks so far, and gets those that follow.
  void start_journal(Journal journal);

  absl::Status on_chunk(const server::Client& client, const ledger::Chunk& chunk) override;
  void on_file(const server::Client& client, wire::Passed what, os::Descriptor file) override;
  void on_close(const server::Client& client, const absl::Status& why) override;

  // Null until the stream's Process record has come. A process that connects again gets a new one.
  [[nodiscard]] std::shared_ptr<Session> find(uint64_t stream) const;
  [[nodiscard]] bool is_connected(pid_t pid) const;
  // The timelines that `is_wanted` sees are not up to date.
  [[nodiscard]] bool has_process(
      const std::function<bool(const ledger::Process&)>& is_wanted) const;

  // In the order in which they started. Those that are still connected count as running, and those
  // whose stream was refused say so in a note.
  std::vector<RecordedProcess> finish() &&;

 private:
  void add(std::shared_ptr<Session> session);

  const Terms terms_;
  const std::shared_ptr<KeptBinaries> binaries_;
  BinaryPool& pool_;
  std::vector<std::shared_ptr<Session>> sessions_;
  std::unordered_map<uint64_t, size_t> position_of_stream_;
  uint64_t last_serial_ = 0;
  size_t clients_turned_away_ = 0;
  std::optional<Journal> journal_;
};

}  // namespace heapledger::session
