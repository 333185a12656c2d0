#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/base/literal_index.h"
#include "analysis/profile/process_profile.h"
#include "analysis/rules/suppressions.h"

namespace heapledger::analysis {

struct SuppressionUse {
  const Suppression* rule = nullptr;
  Amount amount;
  uint64_t sites = 0;
  uint64_t findings = 0;
  uint64_t excess = 0;  // The most that a process had, if that was beyond its ceiling.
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
  // Once growth is judged, since a rule that hides growth is in use. Enforces the ceilings, and
  // sets Site::suppression.
  void count_uses(ProcessProfile& process);

  [[nodiscard]] const std::vector<SuppressionUse>& uses() const { return uses_; }

 private:
  // In the order in which they apply: those without a ceiling first.
  std::span<const uint32_t> candidates_for(const Stack& stack, wire::Entry entry);
  bool matches(size_t rule, const Stack& stack, wire::Entry entry, ScopeNames scopes);
  SuppressionUse& use_of(const Suppression* rule) { return uses_[rule - rules_.data()]; }

  std::span<const Suppression> rules_;
  const FrameTable& frames_;
  std::vector<SuppressionUse> uses_;
  LiteralIndex index_;
  std::vector<uint32_t> unindexed_;
  std::vector<std::optional<std::vector<uint32_t>>> candidates_by_frame_;
  std::vector<uint32_t> candidates_;
};

// What a site counts against the ceiling of a rule that suppresses these classes of it.
uint64_t load_of(const ProcessProfile& process, const Site& site, uint8_t classes);

// Once growth is judged. Takes back what rules suppress beyond their ceilings, and returns those
// rules with what the process has.
std::map<const Suppression*, uint64_t> enforce_ceilings(ProcessProfile& process);

// Works out what Site::rules suppress of the site's figures.
void apply_rules(const ProcessProfile& process, Site& site);

// The names under which Valgrind shows a call of `entry`, the usual one first.
std::span<const std::string_view> allocator_symbols(wire::Entry entry);

}  // namespace heapledger::analysis
