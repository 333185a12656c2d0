// A ledger as the user thinks of it: sites with owners and trends, totals by scope, and findings.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/profile/baseline.h"
#include "analysis/profile/site_table.h"

namespace heapledger::analysis {

struct MomentChoice {
  enum class Kind : uint8_t { kEnd, kPeak, kTime, kFirstMark, kLastMark };
  Kind kind = Kind::kEnd;
  uint64_t time_us = 0;  // Since the run began.
  std::string mark{};
  std::string heap{};  // Whose peak it is; empty for the main one.
};

// Fails, with the names that there are, unless the choice is no mark or some process has it.
absl::Status check_mark(std::string_view flag, const MomentChoice& choice,
                        const ledger::Ledger& ledger);

struct ProfileOptions {
  MomentChoice at;
  std::vector<Suppression> suppressions;
  // Without one, nothing is known of what a new one would say.
  std::optional<std::vector<BaselineEntry>> baseline{};
  Passing passing = Passing::kApart;
};

// The ledger, the rules and the options must outlive it. The ledger holds no stream twice.
class Profile {
 public:
  Profile(const ledger::Ledger& ledger, Names names, const ScopeRules& rules,
          const ProfileOptions& options);

  [[nodiscard]] const ledger::Ledger& ledger() const { return ledger_; }
  [[nodiscard]] const MomentChoice& at() const { return at_; }
  [[nodiscard]] const Scopes& scopes() const { return scopes_; }
  [[nodiscard]] const FrameTable& frames() const { return frames_; }
  [[nodiscard]] const std::vector<ProcessProfile>& processes() const { return processes_; }
  [[nodiscard]] const std::set<Heap>& heaps() const { return heaps_; }
  [[nodiscard]] const std::vector<SuppressionUse>& suppression_uses() const { return uses_; }
  [[nodiscard]] const BaselineJudge& baseline() const { return baseline_; }

  [[nodiscard]] const std::string& scope_name(ScopeId scope) const { return scopes_[scope].name; }

 private:
  std::vector<Standing> find_roots();
  void name_services();
  void find_time_of_mark();
  [[nodiscard]] std::optional<size_t> choose_moment(const ProcessProfile& process) const;

  const ledger::Ledger& ledger_;
  MomentChoice at_;
  Scopes scopes_;
  FrameTable frames_;
  std::set<Heap> heaps_;
  std::deque<SiteTable> tables_;
  std::vector<ProcessProfile> processes_;
  std::vector<SuppressionUse> uses_;
  BaselineJudge baseline_;
};

}  // namespace heapledger::analysis
