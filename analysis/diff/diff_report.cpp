#include "analysis/diff/diff_report.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "analysis/base/text.h"

namespace heapledger::analysis {
namespace {

// What is worth telling about a site, and by how much.
std::optional<std::pair<Shift, double>> shift_of(const SiteChange& site, bool compares_losses) {
  const auto rate = [&](Side side) {
    return static_cast<double>(site.sums[side].bytes_per_second);
  };
  if (site.growth == Change::kNew) return {{Shift::kStartsGrowing, rate(kNew)}};
  if (site.growth == Change::kGone && site.lost_bytes <= 0)
    return {{Shift::kStopsGrowing, -rate(kOld)}};
  if (compares_losses && site.lost_bytes != 0)
    return {{site.lost_bytes > 0 ? Shift::kLosesMore : Shift::kLosesLess, site.lost_bytes}};
  if (site.bytes != 0)
    return {{site.bytes > 0 ? Shift::kHoldsMore : Shift::kHoldsLess, site.bytes}};
  return std::nullopt;
}

std::vector<ChangedCause> find_causes(const DiffReport& report) {
  const Diff& diff = report.diff;
  std::map<std::tuple<Shift, Heap, std::string_view, std::string_view, const SiteChange*>,
           ChangedCause>
      grouped;
  for (const SiteChange& site : diff.sites) {
    const auto shift = shift_of(site, diff.compares_losses);
    if (!shift || !report.is_listed(site)) continue;
    const Stack stack = diff.stack_of(site);
    const Frame* user = user_frame(stack);
    // Distinct calls from one function of the user's are distinct causes.
    const Owner owner = owner_of_bytes(stack);
    const Frame* named = user == nullptr            ? nullptr
                         : owner.scope == kAppScope ? user
                                                    : stack[entry_position(stack, owner)];
    ChangedCause& cause = grouped[{shift->first, site.shown().site->heap, diff.scope_of(site),
                                   named == nullptr ? std::string_view() : named->function->name,
                                   report.view.all_sites ? &site : nullptr}];
    cause.shift = shift->first;
    cause.bytes += shift->second;
    ++cause.group_count;
    for (const Side side : {kOld, kNew}) cause.sums[side] += site.sums[side];
    if (cause.largest == nullptr || (site.growth != Change::kSame &&
                                     site.shown().held_bytes > cause.largest->shown().held_bytes))
      cause.largest = &site;
  }
  std::vector<ChangedCause> causes;
  causes.reserve(grouped.size());
  for (const auto& [key, cause] : grouped) causes.push_back(cause);
  std::ranges::stable_sort(causes, {}, [](const ChangedCause& cause) {
    return std::pair(cause.shift, -std::abs(cause.bytes));
  });
  return causes;
}

size_t count_findings(const Diff& diff, Change change) {
  return std::ranges::count(diff.findings, change, &FindingChange::change);
}

// How much a scope has gained, by ScopeChange::counted_bytes or lost_bytes. Many sites that are
// each within their sampling error may add up to a change beyond their scope's.
double gain_of_scope(const Diff& diff, const ScopeChange& scope, double ScopeChange::*part) {
  return diff.has_estimates() ? std::max(scope.*part, 0.0) : 0;
}

// "+376 B in hwloc and +12 B in app", over the causes with that shift.
std::string by_scope(const DiffReport& report, Shift shift) {
  std::map<std::string, double> totals;
  const bool is_rate = shift == Shift::kStartsGrowing || shift == Shift::kStopsGrowing;
  for (const ChangedCause& cause : report.causes) {
    if (cause.shift != shift) continue;
    const SiteChange& site = *cause.largest;
    totals[owner_label(report.diff.profile_of(site), site.shown().site->scope,
                       site.shown().site->heap, false)] += cause.bytes;
  }
  for (const ScopeChange& scope : report.diff.scopes) {
    if (!report.view.scopes.empty() || scope.heap != Heap::kMalloc) continue;
    const double gain = gain_of_scope(report.diff, scope, &ScopeChange::counted_bytes);
    if (shift == Shift::kHoldsMore && gain != 0 && scope.lost_bytes <= 0 &&
        scope.rows[kNew].bytes_per_second == 0) {
      totals[scope.name] = std::max(totals[scope.name], gain);
    }
  }
  std::vector<std::pair<std::string, double>> sorted(totals.begin(), totals.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& total) { return std::abs(total.second); });
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [scope, bytes] : sorted) {
    parts.push_back(cat(is_rate ? format_bytes(static_cast<uint64_t>(std::abs(bytes))) + "/s"
                                : report.signed_bytes(bytes),
                        " in ", scope));
  }
  return first_few(parts, shift == Shift::kHoldsMore || shift == Shift::kHoldsLess ? 1 : 2);
}

Verdict verdict_on(const DiffReport& report) {
  const Diff& diff = report.diff;
  Verdict verdict;
  std::vector<std::string> sentences;
  const auto add = [&](std::string_view lead, const std::string& rest) {
    if (!rest.empty()) sentences.push_back(cat(lead, rest, "."));
  };
  const auto findings = [&](Change change) {
    const size_t count = count_findings(diff, change);
    return count == 0 ? "" : counted(count, "finding");
  };
  add("New: ", findings(Change::kNew));
  add("Now grows: ", by_scope(report, Shift::kStartsGrowing));
  add("Loses more: ", by_scope(report, Shift::kLosesMore));
  if (!sentences.empty()) verdict.health = Health::kBad;
  add("Gone: ", findings(Change::kGone));
  add("The growth is gone: ", by_scope(report, Shift::kStopsGrowing));
  add("Loses less: ", by_scope(report, Shift::kLosesLess));
  add("Keeps more: ", by_scope(report, Shift::kHoldsMore));
  add("Keeps less: ", by_scope(report, Shift::kHoldsLess));
  bool is_whole = true;
  for (const Side side : {kOld, kNew}) {
    const std::string run = side == kOld ? "old run" : "new run";
    const std::vector<std::string> gaps = gaps_in(*diff.profiles[side]);
    add(cat("The ", run, " is incomplete: "), join_words(gaps));
    is_whole = is_whole && gaps.empty();
    for (const std::string& note :
         verdict_on(*diff.profiles[side], diff.summaries[side], {}).notes) {
      verdict.notes.push_back(cat("In the ", run, ": ", note));
    }
  }
  if (!is_whole && verdict.health == Health::kClean) verdict.health = Health::kUncertain;
  const std::vector<std::string>& chosen = report.view.scopes;
  for (const std::string& name : chosen) {
    if (diff.profiles[kOld]->find_scope(name) || diff.profiles[kNew]->find_scope(name)) continue;
    verdict.notes.push_back(cat("No scope of either run is called ", name, "."));
  }
  if (sentences.empty()) {
    sentences.push_back(cat("No change", chosen.empty() ? "" : " in " + join_words(chosen),
                            diff.has_estimates() ? " beyond the sampling error." : "."));
  }
  verdict.text = absl::StrJoin(sentences, " ");
  return verdict;
}

}  // namespace

DiffReport::DiffReport(const Diff& source, const View& chosen_view, const Gates& chosen_gates)
    : diff(source),
      view(chosen_view),
      causes(find_causes(*this)),
      verdict(verdict_on(*this)),
      gates(check_gates(chosen_gates, *this)) {}

bool DiffReport::is_listed(const SiteChange& site) const {
  return view.scopes.empty() || std::ranges::any_of(view.scopes, [&](const std::string& name) {
           return absl::EqualsIgnoreCase(name, diff.scope_of(site));
         });
}

std::string DiffReport::signed_bytes(double bytes) const {
  const double size = std::abs(bytes);
  const bool has_fraction = size < 100 && size != std::floor(size);
  return cat(bytes < 0 ? "-" : "+",
             has_fraction ? absl::StrFormat("%.3g B", size) : format_bytes(std::llround(size)),
             !diff.work.is_given     ? ""
             : diff.work.shows_slope ? " per iteration"
                                     : " per unit");
}

std::vector<GateResult> check_gates(const Gates& gates, const DiffReport& report) {
  const Diff& diff = report.diff;
  const auto sum = [&](auto&& bytes_of) {
    double total = 0;
    for (const SiteChange& site : diff.sites) total += std::max<double>(0, bytes_of(site));
    return total;
  };
  const auto gain_of_scopes = [&](const Budget* budget, double ScopeChange::*part) {
    double total = 0;
    for (const ScopeChange& scope : diff.scopes) {
      if (budget == nullptr || absl::EqualsIgnoreCase(budget->scope, scope.name)) {
        total += gain_of_scope(diff, scope, part);
      }
    }
    return total;
  };
  std::vector<GateResult> results;
  if (gates.finding) {
    const size_t count = count_findings(diff, Change::kNew);
    results.emplace_back(GateKind::kFinding, count == 0, counted(count, "new finding"));
  }
  if (gates.growth) {
    const double rate = sum([](const SiteChange& site) {
      return site.growth == Change::kNew ? site.sums[kNew].bytes_per_second : 0;
    });
    results.emplace_back(
        GateKind::kGrowth, rate == 0,
        rate == 0 ? "nothing has started to grow"
                  : cat("new growth of ", format_bytes(static_cast<uint64_t>(rate)), "/s"));
  }
  if (gates.leak) {
    const double lost = std::max(sum([](const SiteChange& site) { return site.lost_bytes; }),
                                 gain_of_scopes(nullptr, &ScopeChange::lost_bytes));
    results.emplace_back(GateKind::kLeak, lost == 0,
                         lost == 0 ? "no site loses more" : report.signed_bytes(lost) + " lost");
  }
  for (const Budget& budget : gates.budgets) {
    const double at_sites = sum([&](const SiteChange& site) {
      return absl::EqualsIgnoreCase(budget.scope, diff.scope_of(site)) ? site.bytes : 0;
    });
    const double added = std::max(at_sites, gain_of_scopes(&budget, &ScopeChange::counted_bytes));
    results.emplace_back(budget, added <= static_cast<double>(budget.bytes),
                         report.signed_bytes(added) + " at sites that are new or grew");
  }
  fail_unchecked(*diff.profiles[kNew], results);
  return results;
}

std::string version_label(const ModuleChange& module, Side side) {
  const std::optional<ModuleVersion>& own = module.versions[side];
  const std::optional<ModuleVersion>& other = module.versions[1 - side];
  if (!own) return "absent";
  std::string label = own->version;
  if (label.empty() || (other && other->version == label)) {
    label += cat(label.empty() ? "" : " ", own->build_id.empty()
                                               ? (other ? "another build" : "present")
                                               : "build " + own->build_id.substr(0, 8));
  }
  return own->is_embedded ? cat(label, " in ", base_name(own->path)) : label;
}

}  // namespace heapledger::analysis
