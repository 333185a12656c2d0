#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/diff/diff_report.h"
#include "analysis/diff/peak_change.h"
#include "analysis/profile/process_words.h"
#include "analysis/report/finding_words.h"
#include "analysis/report/junit.h"
#include "analysis/report/report.h"
#include "analysis/report/text_parts.h"
#include "analysis/report/versions.h"

namespace heapledger::analysis {
namespace {

// "10 B -> 20 B", or nothing if both are 0.
std::string from_to(uint64_t before, uint64_t after, std::string_view unit = "") {
  if (before == after) return before == 0 ? "" : cat(format_bytes(before), unit);
  return cat(format_bytes(before), unit, " -> ", format_bytes(after), unit);
}

// `before` and `after` are of a scope or of a group of sites.
std::string growth_from_to(const auto& before, const auto& after) {
  if (before.bytes_per_second == after.bytes_per_second) {
    return from_to(before.bytes_per_second, after.bytes_per_second, "/s");
  }
  const auto rate = [](const auto& sum) {
    return sum.bytes_per_second == 0 && sum.has_unknown_trend
               ? "unknown"
               : format_bytes(sum.bytes_per_second) + "/s";
  };
  return cat(rate(before), " -> ", rate(after));
}

void write_change(Page& page, const DiffReport& report, const ChangedCause& cause, Detail detail) {
  const Diff& diff = report.diff;
  const SiteChange& site = *cause.largest;
  const Site& shown = *site.shown().site;
  const auto& [before, after] = cause.sums;
  const bool is_growth = is_about_growth(cause.shift);
  const bool is_loss = cause.shift == Shift::kLosesMore || cause.shift == Shift::kLosesLess;
  const Amount old_amount = is_loss ? before.lost : before.counted;
  const Amount new_amount = is_loss ? after.lost : after.counted;
  const Change change = old_amount.blocks == 0                ? Change::kNew
                        : new_amount.blocks == 0              ? Change::kGone
                        : new_amount.bytes > old_amount.bytes ? Change::kGrew
                                                              : Change::kShrank;
  const std::string amount =
      is_growth ? growth_from_to(before, after) : report.signed_bytes(cause.bytes);
  const std::string rest =
      is_growth ? cat("at most ", from_to(before.peak_bytes, after.peak_bytes))
                : cat(change_name(change), ", ", from_to(old_amount.bytes, new_amount.bytes));
  const Profile& profile = diff.profile_of(site);
  page.line(
      {"  ",
       {cat(owner_label(profile.scopes(), shown.scope, shown.heap, shown.inferred), ": ", amount),
        Style::kBold},
       cat(" (", rest, cause.group_count > 1 ? ", " + counted(cause.group_count, "site") : "", ")",
           profile.processes().size() > 1 ? " in " + program_name(*site.shown().process->record)
                                          : "")});
  const Stack stack = diff.stack_of(site);
  write_stack(page, profile.scopes(), stack, owner_of_bytes(stack), detail);
}

struct StackDetail {
  Detail alone;
  Detail among_several;
};
constexpr StackDetail kForRegressions = {Detail::kFolded, Detail::kFolded};
constexpr StackDetail kForFixes = {Detail::kFolded, Detail::kBrief};
constexpr StackDetail kForKeptBytes = {Detail::kBrief, Detail::kBrief};

class DiffText {
 public:
  DiffText(const DiffReport& report, Page& page)
      : report_(report), diff_(report.diff), view_(report.view), page_(page) {}

  void write() {
    write_verdict(page_, report_.verdict);
    for (const Side side : {kOld, kNew}) {
      const Profile& run = *diff_.profiles[side];
      const bool is_at_end = run.at().kind == MomentChoice::Kind::kEnd;
      page_.paragraph(side == kOld ? "old: " : "new: ",
                      {cat(run_description(run), growth_remark(run),
                           is_at_end ? "" : "; " + moment_phrase(run)),
                       Style::kDim});
    }
    write_notes(page_, report_.verdict.notes);
    write_scopes();
    write_findings();
    write_shift(Shift::kStartsGrowing, {"Now grows", Style::kBad}, 3, kForRegressions);
    write_shift(Shift::kGrowsFaster, {"Grows faster", Style::kBad}, 3, kForRegressions);
    write_shift(Shift::kLosesMore, {"Loses more", Style::kBad}, 3, kForRegressions);
    write_shift(Shift::kStopsGrowing, {"No longer grows", Style::kGood}, 1, kForFixes);
    write_shift(Shift::kGrowsSlower, {"Grows more slowly", Style::kGood}, 1, kForFixes);
    write_shift(Shift::kLosesLess, {"Loses less", Style::kGood}, 2, kForFixes);
    write_higher_peak();
    write_shift(Shift::kHoldsMore, {diff_.is_interval ? "Gained" : "Keeps more", Style::kWarning},
                diff_.is_interval ? 5 : 2, kForKeptBytes);
    write_shift(Shift::kHoldsLess, {diff_.is_interval ? "Given back" : "Keeps less", Style::kBold},
                1, kForKeptBytes);
    write_modules();
    write_gates(page_, report_.gates);
  }

 private:
  void write_more(size_t hidden, std::string_view noun) {
    if (hidden != 0)
      page_.line({{cat("  ... and ", counted(hidden, noun), " (--top N)"), Style::kDim}});
  }

  [[nodiscard]] std::string level_cell(double change) const {
    return change == 0 ? "" : report_.signed_bytes(change);
  }

  void write_scopes() {
    std::vector<Row> rows = {
        {"Scope", "Old", "New", "Change", "Peak", "Footprint", "Lost", "Growth"}};
    size_t hidden = 0;
    for (const ScopeChange& scope : diff_.scopes) {
      if (!view_.shows(*scope.heap)) continue;
      const auto& [before, after] = scope.rows;
      if (before.outstanding.blocks + after.outstanding.blocks + before.bytes_per_second +
                  after.bytes_per_second ==
              0 &&
          scope.peak_bytes == 0 && scope.footprint_bytes == 0)
        continue;
      if (rows.size() > std::max<size_t>(view_.limit(0), 6) && before.lost == after.lost) {
        ++hidden;
        continue;
      }
      const bool is_noise = diff_.has_estimates() && before.outstanding != after.outstanding;
      rows.push_back({scope.heap->label(truncated(scope.name, 30)),
                      format_bytes(before.outstanding.bytes),
                      format_bytes(after.outstanding.bytes),
                      scope.bytes != 0 ? report_.signed_bytes(scope.bytes)
                      : is_noise       ? "within error"
                                       : "",
                      level_cell(scope.peak_bytes),
                      level_cell(scope.footprint_bytes),
                      {diff_.compares_losses() ? from_to(before.lost.bytes, after.lost.bytes) : "",
                       scope.lost_bytes > 0 ? Style::kBad : Style::kPlain},
                      growth_from_to(before, after)});
    }
    if (rows.size() == 1) return;
    page_.line();
    page_.table(rows);
    write_more(hidden, "more scope");
  }

  void write_findings() {
    for (const auto& [change, title] :
         {std::pair(Change::kNew, Text("New findings", Style::kBad)),
          {Change::kGone, Text("Findings that are gone", Style::kGood)},
          {Change::kSame, Text("Findings in both runs", Style::kWarning)}}) {
      size_t count = 0;
      for (const FindingChange& finding : diff_.findings) {
        if (finding.change != change) continue;
        if (count == 0) page_.heading(title);
        if (++count > view_.limit(3)) continue;
        const Profile& profile = *diff_.profiles[finding.side];
        if (change == Change::kNew || view_.all_sites) {
          write_finding(page_, finding.group, detail_in(view_, Detail::kFolded));
        } else {
          page_.paragraph("  ", cat(finding_headline(*finding.group.finding->record), " (",
                                    profile.scope_name(finding.group.finding->scope), ")"));
        }
      }
      write_more(count - std::min(count, view_.limit(3)), "more finding");
    }
  }

  void write_shift(Shift shift, const Text& title, size_t usual_count, StackDetail usual_detail) {
    const auto causes = std::ranges::equal_range(report_.causes, shift, {}, &ChangedCause::shift);
    if (causes.empty()) return;
    // Where little changed there is room for all of it.
    const size_t shown =
        std::min(causes.size(), view_.limit(report_.causes.size() <= 5 ? 5 : usual_count));
    page_.heading(title);
    const Detail detail =
        detail_in(view_, shown == 1 ? usual_detail.alone : usual_detail.among_several);
    for (size_t i = 0; i < shown; ++i) write_change(page_, report_, causes[i], detail);
    write_more(causes.size() - shown, "other place");
  }

  // Who holds more at the new run's peak than at the old one's, in the heap where it rose the most.
  void write_higher_peak() {
    const auto rise = [&](const ScopeChange& scope) { return unexplained_peak(report_, scope); };
    const auto highest = std::ranges::max_element(diff_.scopes, {}, rise);
    if (highest == diff_.scopes.end() || rise(*highest) <= 0) return;
    const PeakChange change = compare_peaks(diff_, *highest->heap, view_);
    const size_t shown = std::min(change.gains.size(), view_.limit(2));
    if (shown == 0) return;
    page_.heading({cat("More at the peak of the ", highest->heap->title(), ", which went from ",
                       format_bytes(change.peaks[kOld].bytes), " to ",
                       format_bytes(change.peaks[kNew].bytes)),
                   Style::kWarning});
    for (const PeakChange::Gain& gain : std::span(change.gains).first(shown)) {
      write_peak_owner(page_, change.peaks[kNew], *gain.owner,
                       cat(report_.signed_bytes(static_cast<double>(gain.added())), " (",
                           from_to(gain.bytes[kOld], gain.bytes[kNew]), ")"),
                       detail_in(view_, Detail::kBrief));
    }
  }

  void write_modules() {
    if (diff_.modules.empty()) return;
    const size_t shown = std::min(diff_.modules.size(), std::max<size_t>(view_.limit(0), 5));
    page_.heading({"Modules that differ", Style::kBold});
    for (const ModuleChange& module : std::span(diff_.modules).first(shown)) {
      page_.line({cat("  ", padded(module.name, 32), " ", version_label(module, kOld), " -> ",
                      version_label(module, kNew))});
    }
    write_more(diff_.modules.size() - shown, "more module");
  }

  const DiffReport& report_;
  const Diff& diff_;
  const View& view_;
  Page& page_;
};

void explain_failure(const DiffReport& report, const GateResult& gate, Page& page) {
  size_t room = report.view.top.value_or(kMostDetails);
  for (const FindingChange& finding : report.diff.findings) {
    if (gate.question != Question::kCorruption || finding.change != Change::kNew || room == 0)
      continue;
    write_finding(page, finding.group, Detail::kFolded);
    --room;
  }
  for (const ChangedCause& cause : report.causes) {
    const Profile& profile = report.diff.profile_of(*cause.largest);
    const bool is_relevant =
        (gate.question == Question::kGrowth && cause.shift <= Shift::kGrowsFaster) ||
        (gate.question == Question::kLeaks &&
         cause.sums[kNew].lost.bytes > cause.sums[kOld].lost.bytes) ||
        (gate.question == Question::kAmounts && cause.shift <= Shift::kHoldsMore &&
         cause.largest->shown().site->answers_to(profile.scopes().find(gate.budget.scope)) &&
         gate.budget.covers(cause.largest->heap()));
    if (!is_relevant || room == 0) continue;
    write_change(page, report, cause, Detail::kFolded);
    --room;
  }
}

}  // namespace

void write_text(const DiffReport& report, Page& page) { DiffText(report, page).write(); }

void write_markdown(const DiffReport& report, Output& out) {
  Output text;
  Page page(text, /*colour=*/false);
  write_text(report, page);
  page.paragraph("", versions_sentence(*report.diff.profiles[kNew], report.diff.summaries[kNew]));
  write_fenced(text.text(), out);
}

void write_junit(const DiffReport& report, Output& out) {
  const std::vector<GateResult> gates =
      report.gates.empty() ? check_gates({true, true, true}, report) : report.gates;
  write_junit_suite(
      "heapledger.diff", report.verdict, gates, !report.gates.empty(),
      [&](const GateResult& gate, Page& page) { explain_failure(report, gate, page); }, out);
}

}  // namespace heapledger::analysis
