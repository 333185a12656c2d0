#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/profile/profile.h"
#include "analysis/rules/suppressions.h"

namespace heapledger::analysis {

// Marks what suppressions match, and counts what each has matched.
class Suppressor {
 public:
  Suppressor(std::span<const Suppression> rules, const FrameTable& frames);

  void apply(ProcessProfile& process);

  [[nodiscard]] const std::vector<SuppressionUse>& uses() const { return uses_; }

 private:
  void apply_to_site(const ProcessProfile& process, Site& site);
  void suppress(const ProcessProfile& process, Site& site, size_t rule, uint8_t classes);
  void suppress_orphans(ProcessProfile& process);
  bool matches(size_t rule, wire::Entry entry, ScopeId scope);

  std::span<const Suppression> rules_;
  const FrameTable& frames_;
  std::vector<SuppressionUse> uses_;
  // For each kAnyFrame rule, by frame: 0 if not tried yet, 1 if it does not match, 2 if it does.
  std::vector<std::vector<uint8_t>> verdicts_;
  Stack stack_;  // The one being matched.
};

// The names under which Valgrind shows a call of `entry`, the usual one first.
std::span<const std::string_view> allocator_symbols(wire::Entry entry);

}  // namespace heapledger::analysis
