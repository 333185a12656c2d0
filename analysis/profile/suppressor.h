#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/profile/process_profile.h"
#include "analysis/rules/suppressions.h"

namespace heapledger::analysis {

struct SuppressionUse {
  const Suppression* rule = nullptr;
  Amount amount;
  uint64_t sites = 0;
  uint64_t findings = 0;
};

// Finds the rules that match a stack, and counts what each has suppressed.
class Suppressor {
 public:
  using ScopeNames = std::initializer_list<ScopeId>;  // That a site answers to.

  Suppressor(std::span<const Suppression> rules, const FrameTable& frames);

  RulesByClass for_site(const Stack& stack, wire::Entry entry, ScopeNames scopes);
  const Suppression* for_bad_free(const Stack& stack, wire::Entry entry, ScopeId scope);

  // Also suppresses the blocks that only suppressed lost blocks point to.
  void suppress_orphans(ProcessProfile& process);
  // Once growth is judged, since a rule that hides growth is in use. Sets Site::suppression.
  void count_uses(ProcessProfile& process);

  [[nodiscard]] const std::vector<SuppressionUse>& uses() const { return uses_; }

 private:
  bool matches(size_t rule, const Stack& stack, wire::Entry entry, ScopeNames scopes);
  SuppressionUse& use_of(const Suppression* rule) { return uses_[rule - rules_.data()]; }

  std::span<const Suppression> rules_;
  const FrameTable& frames_;
  std::vector<SuppressionUse> uses_;
  // For each kAnyFrame rule, by frame: 0 if not tried yet, 1 if it does not match, 2 if it does.
  std::vector<std::vector<uint8_t>> verdicts_;
};

// Works out what Site::rules suppress of the site's figures.
void apply_rules(const ProcessProfile& process, Site& site);

// The names under which Valgrind shows a call of `entry`, the usual one first.
std::span<const std::string_view> allocator_symbols(wire::Entry entry);

}  // namespace heapledger::analysis
