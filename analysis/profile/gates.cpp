#include "analysis/profile/gates.h"

#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

// Gates count only what lies beyond a baseline's amounts.
Measurement beyond_baseline(const Profile& profile, std::string_view kind, uint64_t bytes,
                            std::optional<uint64_t> floor, std::string excess) {
  const uint64_t allowed = std::min(bytes, profile.baseline().allowed_of_excess(kind));
  if (allowed != 0)
    excess += cat(", ", format_bytes(bytes - allowed), " more than in the baseline");
  return against_floor(static_cast<double>(bytes - allowed), floor, excess);
}

// How much suppressions and the baseline have taken from what the gate counts; may be empty.
std::string what_is_known(const Profile& profile, Question question) {
  SumOverHeaps<uint64_t> bytes;
  uint64_t findings = 0;
  for (const ProcessProfile& process : profile.processes()) {
    for (const Finding& finding : process.findings)
      findings += finding.suppression != nullptr ? finding.count : 0;
    for (const Site& site : process.sites) {
      if (site.suppression == nullptr || site.may_lose()) continue;
      const bool hides_growth = site.growth.trend == Trend::kGrowing && !site.growth_counts();
      bytes.add(*site.heap, question == Question::kLeaks
                                ? site.in_classes(kSurelyLost & site.suppressed_classes).bytes
                                : (hides_growth ? site.growth.gained_bytes : 0));
    }
  }
  if (question == Question::kCorruption) return findings == 0 ? "" : format_count(findings);
  return bytes.total() == 0 ? "" : format_bytes(bytes.total());
}

std::string unneeded_entries(const Profile& profile, Question question) {
  std::vector<std::string> lines;
  for (const BaselineUse& use : profile.baseline().uses()) {
    const KnownCause& cause = use.entry->cause;
    const Question asked = cause.is_finding()        ? Question::kCorruption
                           : cause.kind == kLostKind ? Question::kLeaks
                                                     : Question::kGrowth;
    if (!use.is_used && asked == question) lines.push_back(cat(use.entry->rule.line));
  }
  if (lines.empty()) return "";
  return cat("; this run does not need line", lines.size() == 1 ? " " : "s ", first_few(lines, 6),
             " of the baseline");
}

void add_particulars(const Profile& profile, GateResult& gate) {
  if (!gate.checked) return;
  if (!gate.passed) gate.tests = blame_tests(profile, gate.question);
  std::vector<std::string> names(gate.tests.size());
  std::ranges::transform(gate.tests, names.begin(), &BlamedTest::name);
  if (!names.empty()) gate.message += "; in " + first_few(names, 3);
  if (const std::string known = what_is_known(profile, gate.question); !known.empty())
    gate.message +=
        cat("; ", known, gate.passed ? "" : " more",
            profile.baseline().uses().empty() ? " suppressed" : " in the baseline or suppressed");
  gate.message += unneeded_entries(profile, gate.question);
}

Measurement measure_leaks(const Profile& profile, const Summary& summary,
                          std::optional<uint64_t> floor) {
  const Amount lost = {
      sum_over_heaps(summary.heaps, [](const Total& row) { return row.lost.bytes; }),
      sum_over_heaps(summary.heaps, [](const Total& row) { return row.lost.blocks; })};
  if (lost.blocks == 0)
    return {true, what_is_known(profile, Question::kLeaks).empty() ? "nothing is lost"
                                                                   : "nothing new is lost"};
  return beyond_baseline(profile, kLostKind, lost.bytes, floor,
                         cat(format_bytes(lost.bytes), " lost in ", counted(lost.blocks, "block")));
}

Measurement measure_growth(const Profile& profile, const Summary& summary,
                           std::optional<uint64_t> floor) {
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
  return beyond_baseline(profile, kGrowsKind, gained, floor,
                         cat("memory grows by ", format_bytes(rate), "/s, or ",
                             format_bytes(gained), " over the run"));
}

Measurement measure_budget(const Budget& budget, const Profile& profile) {
  const std::optional<ScopeId> scope = profile.scopes().find(budget.scope);
  if (!scope) return {true, "this run has no such scope"};
  if (scope == kSystemScope) return {true, "no gate counts the system's memory"};
  if (std::ranges::none_of(profile.heaps(), [&](const Heap& heap) { return budget.covers(heap); }))
    return {true, "this run has no such heap"};
  uint64_t bytes = 0;
  uint64_t suppressed = 0;
  double variance = 0;
  for (const ProcessProfile& process : profile.processes()) {
    for (const Site& site : process.sites) {
      if (!site.answers_to(scope) || !budget.covers(*site.heap)) continue;
      bytes += site.unsuppressed().bytes;
      suppressed += site.suppressed.bytes;
      variance += site.variance_in(site.unsuppressed());
    }
  }
  const bool passed = bytes <= budget.bytes;
  return {passed,
          cat(format_bytes(bytes), plus_minus(variance), " outstanding",
              passed ? "" : cat(", ", format_bytes(bytes - budget.bytes), " too much"),
              suppressed == 0 ? "" : cat("; ", format_bytes(suppressed), " more suppressed"))};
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
    results.emplace_back(Question::kGrowth, measure_growth(profile, summary, gates.growth_floor),
                         growth_assurance(profile, gates.growth_floor));
  }
  if (gates.leak) {
    results.emplace_back(Question::kLeaks, measure_leaks(profile, summary, gates.leak_floor),
                         assurance_of(profile, Question::kLeaks));
  }
  for (GateResult& gate : results) add_particulars(profile, gate);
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
