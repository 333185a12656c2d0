// What the collector tells `top`: the body of an answer is a run of these.
#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/profile/process_profile.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {

// A row of the rollup, as far as it travels.
struct SentTotal {
  static SentTotal of(const Total& row) {
    return {.allocated = row.allocated,
            .outstanding = row.outstanding,
            .error_bytes = standard_error(row.outstanding_variance),
            .trend = row.growth.trend,
            .bytes_per_second = row.growth.bytes_per_second,
            .counted_per_second = row.bytes_per_second,
            .missable_per_second = row.growth.missable_bytes_per_second};
  }

  Amount allocated{};
  Amount outstanding{};
  uint64_t error_bytes = 0;
  Trend trend = Trend::kUnknown;
  uint64_t bytes_per_second = 0;
  uint64_t counted_per_second = 0;   // Without what is suppressed or the system's.
  uint64_t missable_per_second = 0;  // The growth that sampling could hide.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.allocated, self.outstanding, self.error_bytes, self.trend,
                 self.bytes_per_second, self.counted_per_second, self.missable_per_second);
  }
};

// What all rows of one process share.
struct ProcessState {
  uint32_t pid = 0;
  wire::Mode mode = wire::Mode::kFull;
  uint64_t time_us = 0;    // Of its last update, since it started.
  uint64_t silent_us = 0;  // How long ago that came.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.pid, self.mode, self.time_us, self.silent_us);
  }
};

struct TableRow {
  enum class Kind : uint8_t {
    kProcess,
    kAllScopes,
    kScope,
    kUnattributed,
    kSite,
    kFinding,
    kText,
    kHeap,
    kCount
  };

  Kind kind = Kind::kText;
  uint64_t id = 0;  // A process's serial number, a site's ID or that of a finding's site.
  std::string_view label{};
  std::string_view scope{};
  uint32_t heap = 0;  // Of a scope: its number in the process.
  ProcessState process{};
  SentTotal total{};
  bool is_incomplete = false;  // A total that lacks some allocations.
  uint64_t findings = 0;
  // These are of a process.
  uint64_t resident_bytes = 0;
  uint64_t other_heaps_bytes = 0;  // Of all but the main one and those within another.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.kind, self.id, self.label, self.scope, self.heap, self.process, self.total,
                 self.is_incomplete, self.findings, self.resident_bytes, self.other_heaps_bytes);
  }
};

}  // namespace heapledger::analysis
