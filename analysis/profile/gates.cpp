#include "analysis/profile/gates.h"

#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

Measurement measure_leaks(const Summary& summary, std::optional<uint64_t> floor) {
  const Amount lost = {
      sum_over_heaps(summary.heaps, [](const Total& row) { return row.lost.bytes; }),
      sum_over_heaps(summary.heaps, [](const Total& row) { return row.lost.blocks; })};
  if (lost.blocks == 0) return {true, "nothing is lost"};
  return against_floor(static_cast<double>(lost.bytes), floor,
                       cat(format_bytes(lost.bytes), " lost in ", counted(lost.blocks, "block")));
}

Measurement measure_growth(const Summary& summary, std::optional<uint64_t> floor) {
  uint64_t rate =
      sum_over_heaps(summary.heaps, [](const Total& row) { return row.bytes_per_second; });
  uint64_t gained =
      sum_over_heaps(summary.heaps, [](const Total& row) { return row.gained_bytes; });
  for (const GrowingPart& part : summary.growing_parts) {
    if (!part.is_counted) continue;
    rate += part.growth.bytes_per_second;
    gained += part.growth.gained_bytes;
  }
  if (rate == 0) return {true, "no site was seen to grow"};
  return against_floor(static_cast<double>(gained), floor,
                       cat("memory grows by ", format_bytes(rate), "/s, or ", format_bytes(gained),
                           " over the run"));
}

Measurement measure_budget(const Budget& budget, const Profile& profile) {
  const std::optional<ScopeId> scope = profile.scopes().find(budget.scope);
  if (!scope) return {true, "this run has no such scope"};
  if (scope == kSystemScope) return {true, "no gate counts the system's memory"};
  if (std::ranges::none_of(profile.heaps(), [&](const Heap& heap) { return budget.covers(heap); }))
    return {true, "this run has no such heap"};
  uint64_t bytes = 0;
  double variance = 0;
  for (const ProcessProfile& process : profile.processes()) {
    for (const Site& site : process.sites) {
      if (!site.answers_to(scope) || !budget.covers(*site.heap)) continue;
      bytes += site.unsuppressed().bytes;
      variance += site.variance_in(site.unsuppressed());
    }
  }
  const bool passed = bytes <= budget.bytes;
  return {passed, cat(format_bytes(bytes), plus_minus(variance), " outstanding",
                      passed ? "" : cat(", ", format_bytes(bytes - budget.bytes), " too much"))};
}

}  // namespace

Measurement against_floor(double bytes, std::optional<uint64_t> floor, const std::string& excess) {
  if (!floor) return {false, excess};
  const bool is_within = bytes <= static_cast<double>(*floor);
  return {is_within, cat(excess, is_within ? ", within the " : ", above the ", format_bytes(*floor),
                         " allowed")};
}

GateResult::GateResult(Question asked, const Measurement& measured, const Assurance& assurance)
    : question(asked),
      name(question_name(asked)),
      checked(!measured.is_within_limit || assurance.holds()),
      passed(measured.is_within_limit && assurance.holds()),
      message(checked ? measured.message : "cannot be checked: " + assurance.obstacle) {
  if (passed && !assurance.limits.empty()) message += ", but " + join_words(assurance.limits);
}

GateResult::GateResult(const Budget& limit, const Measurement& measured, const Assurance& assurance)
    : GateResult(Question::kAmounts, measured, assurance) {
  name += cat(" ", limit.scope, limit.heap.empty() ? "" : "@", limit.heap, "=", limit.bytes);
  budget = limit;
}

Assurance growth_assurance(const Profile& profile, std::optional<uint64_t> floor) {
  Assurance assurance = assurance_of(profile, Question::kGrowth);
  const uint64_t doubtful = total_of(profile, &Coverage::few_samples_bytes);
  if (assurance.holds() && doubtful > floor.value_or(0)) {
    assurance.obstacle = cat("a rise of about ", format_bytes(doubtful),
                             " has too few samples to judge; run longer, or lower --sample-bytes");
  }
  const uint64_t replacing = total_of(profile, &Coverage::replacing_bytes);
  if (assurance.holds() && replacing > floor.value_or(0))
    assurance.obstacle = cat("a rise of ", format_bytes(replacing),
                             " may only replace older blocks; attach for longer");
  return assurance;
}

std::vector<GateResult> check_gates(const Gates& gates, const Profile& profile,
                                    const Summary& summary) {
  std::vector<GateResult> results;
  if (gates.finding) {
    results.emplace_back(
        Question::kCorruption,
        Measurement{summary.findings.empty(), counted(summary.findings.size(), "finding")},
        assurance_of(profile, Question::kCorruption));
  }
  if (gates.growth) {
    results.emplace_back(Question::kGrowth, measure_growth(summary, gates.growth_floor),
                         growth_assurance(profile, gates.growth_floor));
  }
  if (gates.leak) {
    results.emplace_back(Question::kLeaks, measure_leaks(summary, gates.leak_floor),
                         assurance_of(profile, Question::kLeaks));
  }
  for (const Budget& budget : gates.budgets) {
    results.emplace_back(budget, measure_budget(budget, profile),
                         assurance_of(profile, Question::kAmounts));
  }
  return results;
}

bool all_passed(std::span<const GateResult> results) {
  return std::ranges::all_of(results, &GateResult::passed);
}

}  // namespace heapledger::analysis
