// A baseline: what a program is known to lose, grow and get wrong. docs/gates.md describes the
// file.
#pragma once

#include <absl/status/statusor.h>

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/rules/suppressions.h"

namespace heapledger::analysis {

inline constexpr std::string_view kLostKind = "lost";
inline constexpr std::string_view kGrowsKind = "grows";

// It holds no address, line or private symbol, so it outlives rebuilds and upgrades.
struct KnownCause {
  std::string kind;   // One of those two, whose amounts are bytes, or a finding's name.
  std::string owner;  // SCOPE or SCOPE@HEAP
  std::string entry;  // These two may be empty.
  std::string caller;

  [[nodiscard]] bool is_finding() const { return kind != kLostKind && kind != kGrowsKind; }
  std::strong_ordering operator<=>(const KnownCause&) const = default;
};

struct BaselineEntry {
  KnownCause cause;
  uint64_t amount = 0;  // In one process.
  Suppression rule;     // Its line, by which reports name what it covers.
};

// The most that a later run may have where this much was recorded.
uint64_t with_tolerance(std::string_view kind, uint64_t amount);

// `name` as it would be read back.
std::string baseline_field(std::string_view name);

std::string baseline_text(const std::map<KnownCause, uint64_t>& amounts);
absl::StatusOr<std::vector<BaselineEntry>> parse_baseline(std::string_view text,
                                                          std::string_view file);

}  // namespace heapledger::analysis
