#include "analysis/profile/gates.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

GateResult check_leaks(const Summary& summary) {
  Amount lost;
  for (const ScopeRow& row : summary.scopes) lost += row.lost;
  if (lost.blocks == 0) return {GateKind::kLeak, true, "nothing is lost"};
  return {GateKind::kLeak, false,
          cat(format_bytes(lost.bytes), " lost in ", counted(lost.blocks, "block"))};
}

GateResult check_growth(const Profile& profile, const Summary& summary) {
  uint64_t rate = 0;
  for (const ScopeRow& row : summary.scopes) rate += row.bytes_per_second;
  if (rate != 0)
    return {GateKind::kGrowth, false, cat("memory grows by ", format_bytes(rate), "/s")};
  const bool can_tell = std::ranges::any_of(profile.ledger().processes, is_long_enough_for_trends,
                                            &ledger::Process::moments);
  return {GateKind::kGrowth, true,
          can_tell ? "nothing grows" : "the run was too short to show growth"};
}

GateResult check_budget(const Budget& budget, const Profile& profile, const Summary& summary) {
  const std::optional<ScopeId> scope = profile.find_scope(budget.scope);
  if (!scope) return {budget, true, "this run has no such scope"};
  if (scope == kSystemScope) return {budget, true, "no gate counts the system's memory"};
  uint64_t bytes = 0;
  double variance = 0;
  for (const ScopeRow& row : summary.scopes) {
    if (row.scope != scope) continue;
    bytes += row.unsuppressed().bytes;
    variance += row.variance_in(row.unsuppressed());
  }
  const bool passed = bytes <= budget.bytes;
  return {budget, passed,
          cat(format_bytes(bytes), plus_minus(variance), " outstanding",
              passed ? "" : cat(", ", format_bytes(bytes - budget.bytes), " too much"))};
}

// As when a wrapper script ends with the exec of a static program.
bool became_unrecorded_program(const Profile& profile) {
  std::map<const ledger::Process*, wire::Ending> last_endings;
  for (const ProcessProfile& process : profile.processes()) {
    const ledger::Process& root = profile.root_of(process);
    if (process.record->pid == root.pid) last_endings[&root] = process.record->ending;
  }
  return std::ranges::any_of(last_endings,
                             [](const auto& last) { return last.second == wire::Ending::kExec; });
}

std::string why_unchecked(const Profile& profile, bool needs_scan) {
  const std::vector<ledger::Process>& processes = profile.ledger().processes;
  if (std::ranges::all_of(processes,
                          [](const ledger::Process& process) { return process.moments.empty(); })) {
    return "cannot be checked: nothing was recorded";
  }
  if (became_unrecorded_program(profile)) {
    return "cannot be checked: it became a program that was not recorded";
  }
  if (!needs_scan) return "";
  // Children that were killed or left running are common; the program itself must have been
  // scanned.
  const bool is_unscanned =
      std::ranges::any_of(profile.processes(), [&](const ProcessProfile& process) {
        const ledger::Process& record = *process.record;
        return !record.scan && record.ending != wire::Ending::kExec &&
               record.pid == profile.root_of(process).pid;
      });
  const bool has_scan = std::ranges::any_of(
      processes, [](const ledger::Process& process) { return process.scan.has_value(); });
  return is_unscanned || !has_scan ? "cannot be checked: no leak scan ran for the program" : "";
}

}  // namespace

GateResult::GateResult(GateKind gate, bool has_passed, std::string reason)
    : kind(gate),
      name(std::array{"finding", "growth", "leak", "budget"}[static_cast<size_t>(gate)]),
      passed(has_passed),
      message(std::move(reason)) {}

GateResult::GateResult(const Budget& budget, bool has_passed, std::string reason)
    : GateResult(GateKind::kBudget, has_passed, std::move(reason)) {
  name += cat(" ", budget.scope, "=", budget.bytes);
  scope = budget.scope;
}

void fail_unchecked(const Profile& profile, std::span<GateResult> results) {
  for (GateResult& result : results) {
    const std::string reason = why_unchecked(profile, result.kind == GateKind::kLeak);
    if (!result.passed || reason.empty()) continue;
    result.passed = false;
    result.message = reason;
  }
}

std::vector<GateResult> check_gates(const Gates& gates, const Profile& profile,
                                    const Summary& summary) {
  std::vector<GateResult> results;
  if (gates.finding) {
    results.emplace_back(GateKind::kFinding, summary.findings.empty(),
                         counted(summary.findings.size(), "finding"));
  }
  if (gates.growth) results.push_back(check_growth(profile, summary));
  if (gates.leak) results.push_back(check_leaks(summary));
  for (const Budget& budget : gates.budgets)
    results.push_back(check_budget(budget, profile, summary));
  fail_unchecked(profile, results);
  return results;
}

bool all_passed(std::span<const GateResult> results) {
  return std::ranges::all_of(results, &GateResult::passed);
}

}  // namespace heapledger::analysis
