// The page that Prometheus scrapes. docs/production.md lists the metrics.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "analysis/live/label_sets.h"
#include "analysis/live/live_process.h"
#include "collector/daemon/roster.h"

namespace heapledger::analysis {

using FindingCounts = std::array<uint64_t, static_cast<size_t>(wire::FindingKind::kCount)>;

// How much of one process the counters hold already.
struct CountedSoFar {
  std::map<std::pair<std::string, Heap>, Amount> allocated;  // By scope and heap.
  FindingCounts findings{};
  uint64_t failed_requests = 0;
  uint64_t memory_kills = 0;
};

// Series are by label set, not by process, so counters include the processes that have ended. Any
// thread may call it.
class Metrics {
 public:
  explicit Metrics(bool has_suppressions) : has_suppressions_(has_suppressions) {}

  // For a process that has left, and has been caught up with.
  void count_last(const LiveProcess& process);

  std::string page(const daemon::Roster& roster, LiveProcesses& processes);

 private:
  struct ScopeSeries {
    Amount allocated;
    Usage now;  // Of the running processes, as are the gauges below.
    uint64_t mapped_bytes = 0;
    uint64_t growth_per_second = 0;
    uint64_t mapped_growth_per_second = 0;
  };
  // By the labels that follow the group's.
  using SeriesByLabels = std::map<std::string, ScopeSeries>;

  struct Gauges {
    std::array<uint64_t, static_cast<size_t>(wire::Mode::kCount)> processes{};
    uint64_t resident_bytes = 0;
    uint64_t unattributed_bytes = 0;
    std::array<uint64_t, kPartCount> parts{};
    std::array<uint64_t, kPartCount> growth_of_parts{};
    ledger::MemoryLimit limit;  // The fullest of their cgroups.
    std::optional<uint64_t> seconds_left;
  };

  // The processes with one label set.
  struct Group {
    std::string service;
    SeriesByLabels standard_heaps;
    SeriesByLabels further_heaps;
    FindingCounts findings{};
    uint64_t failed_requests = 0;
    uint64_t memory_kills = 0;
    Gauges gauges;
    os::Deadline forget_at;
  };

  using StreamOfOwner = std::pair<std::string, uint64_t>;

  void count(const server::Client& client, const LiveView& view);
  void count_growth(const LiveView& view);
  Group& group_of(const ledger::Process& process);
  ScopeSeries& series_of(Group& group, const std::string& scope, const Heap& heap);
  void forget_old();
  void write_scopes(std::string& page) const;
  void write_groups(std::string& page) const;
  void write_limits(std::string& page) const;

  const bool has_suppressions_;
  std::mutex mutex_;
  std::map<std::string, Group> groups_;  // By their labels, as on the page.
  size_t series_count_ = 0;
  // A process that lost its connection comes back with the same totals.
  std::map<StreamOfOwner, std::shared_ptr<CountedSoFar>> counted_;
};

}  // namespace heapledger::analysis
