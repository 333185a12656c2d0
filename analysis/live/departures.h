// The processes that have lately ended, for the live page. Any thread may call it.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "analysis/live/live_process.h"

namespace heapledger::analysis {

// A process in one line.
struct Glance {
  // Without its figures.
  static Glance of_names(const SessionState& state, const server::Client& client);
  static Glance of(const LiveView& view, const server::Client& client);

  server::Client client;
  uint32_t pid = 0;
  std::string program;
  std::string service;
  std::string container;
  uint64_t outstanding_bytes = 0;  // In all heaps that lie within no other.
  uint64_t resident_bytes = 0;
  uint64_t bytes_per_second = 0;
  bool has_unknown_trend = false;
  uint64_t findings = 0;
  os::Clock::time_point last_heard;
  std::string ending{};  // This and the path are empty while it runs.
  std::string ledger_path{};
  bool has_ended_well = false;
};

class Departures {
 public:
  // When the list is full, those that ended well go first.
  void add(Glance glance);
  // From the latest.
  [[nodiscard]] std::vector<Glance> list() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Glance> glances_;
};

}  // namespace heapledger::analysis
