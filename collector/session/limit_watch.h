// Follows a process's memory limit: how near it is, how soon it is reached, and whether it killed.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>

#include "collector/ledger/ledger.h"
#include "collector/os/cgroup.h"
#include "collector/os/timed_socket.h"

namespace heapledger::session {

// How fast a figure rises for good. Each window is cut in three, and the least value of each part
// must lie above that of the one before, so neither a single step nor a sawtooth counts.
class SteadyRise {
 public:
  void add(os::Clock::time_point time, uint64_t bytes);
  // The highest of the windows; 0 if none shows a rise.
  [[nodiscard]] double bytes_per_second() const;

 private:
  struct Reading {
    os::Clock::time_point time;
    uint64_t bytes = 0;
  };
  static constexpr std::array kWindows = {std::chrono::seconds(15), std::chrono::seconds(180),
                                          std::chrono::seconds(3600)};
  std::array<std::deque<Reading>, kWindows.size()> readings_;
};

class LimitWatch {
 public:
  void follow(os::Cgroup cgroup);
  [[nodiscard]] bool has_cgroup() const { return static_cast<bool>(cgroup_); }
  // Reads the kernel's figures, unless it has just done so.
  void update(ledger::MemoryLimit& limit);

  // Until the limit is reached, if use is rising.
  [[nodiscard]] std::optional<uint64_t> seconds_left() const { return seconds_left_; }
  // What the process could surely take in addition, now.
  [[nodiscard]] uint64_t spare_bytes() const;
  // At once when the process has vanished, since its cgroup may soon be removed.
  [[nodiscard]] ledger::MemoryKill was_killed() const;

 private:
  struct Kills {
    std::optional<uint64_t> in_cgroup;
    std::optional<uint64_t> on_host;
  };

  os::Cgroup cgroup_;
  os::Deadline next_reading_;
  uint32_t readings_ = 0;
  SteadyRise rise_;
  std::optional<uint64_t> seconds_left_;
  // From the oldest. The newest may be from after the kill, if the collector was behind.
  std::deque<Kills> kills_;
};

}  // namespace heapledger::session
