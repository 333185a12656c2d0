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

std::string_view run_name(Side side) { return side == kOld ? "old run" : "new run"; }

bool is_in_view(const View& view, const std::string& scope, const Heap& heap) {
  const auto is_it = [&](const std::string& name) { return absl::EqualsIgnoreCase(name, scope); };
  return view.shows(heap) && (view.scopes.empty() || std::ranges::any_of(view.scopes, is_it));
}

// What is worth telling about a site, and by how much.
std::optional<std::pair<Shift, double>> shift_of(const SiteChange& site) {
  const auto rate = [&](Side side) {
    return static_cast<double>(site.sums[side].bytes_per_second);
  };
  if (site.growth == Change::kNew) return {{Shift::kStartsGrowing, rate(kNew)}};
  if (site.growth == Change::kGrew) return {{Shift::kGrowsFaster, rate(kNew) - rate(kOld)}};
  if (site.growth == Change::kShrank && site.lost_bytes <= 0)
    return {{Shift::kGrowsSlower, rate(kNew) - rate(kOld)}};
  if (site.growth == Change::kGone && site.lost_bytes <= 0)
    return {{Shift::kStopsGrowing, -rate(kOld)}};
  if (site.lost_bytes != 0)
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
    const auto shift = shift_of(site);
    if (!shift || !report.is_listed(site)) continue;
    const Stack stack = diff.stack_of(site);
    const Frame* user = user_frame(stack);
    // Distinct calls from one function of the user's are distinct causes.
    const Owner owner = owner_of_bytes(stack);
    const Frame* named = user == nullptr            ? nullptr
                         : owner.scope == kAppScope ? user
                                                    : stack[entry_position(stack, owner)];
    ChangedCause& cause = grouped[{shift->first, site.heap(), diff.scope_of(site),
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

using ByScope = std::map<std::string, double>;  // By the scope's label.

ByScope sum_of_causes(const DiffReport& report, std::initializer_list<Shift> shifts) {
  ByScope totals;
  for (const ChangedCause& cause : report.causes) {
    if (std::ranges::find(shifts, cause.shift) == shifts.end()) continue;
    const SiteChange& site = *cause.largest;
    totals[site.heap().label(report.diff.scope_of(site))] += cause.bytes;
  }
  return totals;
}

// What each scope keeps more or less, net.
ByScope kept_bytes(const DiffReport& report) {
  ByScope totals = sum_of_causes(report, {Shift::kHoldsMore, Shift::kHoldsLess});
  for (const ScopeChange& scope : report.diff.scopes) {
    const double gain = gain_of_scope(report.diff, scope, &ScopeChange::counted_bytes);
    if (report.is_listed(scope) && gain != 0 && scope.lost_bytes <= 0 &&
        scope.rows[kNew].bytes_per_second == 0) {
      double& total = totals[scope.heap->label(scope.name)];
      total = std::max(total, gain);
    }
  }
  return totals;
}

ByScope of_each_scope(const DiffReport& report, auto&& change_of) {
  ByScope totals;
  for (const ScopeChange& scope : report.diff.scopes)
    totals[scope.heap->label(scope.name)] = change_of(report, scope);
  return totals;
}

// "+376 B in hwloc and +12 B in app", of the largest totals that have the sign of `direction`.
std::string in_words(const ByScope& totals, double direction, size_t most, auto&& format) {
  std::vector<std::pair<std::string, double>> sorted(totals.begin(), totals.end());
  std::erase_if(sorted, [&](const auto& total) { return total.second * direction <= 0; });
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& total) { return std::abs(total.second); });
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [scope, bytes] : sorted) parts.push_back(cat(format(bytes), " in ", scope));
  return first_few(parts, most);
}

bool is_explained(const DiffReport& report, const ScopeChange& scope, double change) {
  if (!report.is_listed(scope) || scope.bytes / change >= 0.5) return true;
  const ByScope rates = sum_of_causes(report, {Shift::kStartsGrowing, Shift::kGrowsFaster,
                                               Shift::kStopsGrowing, Shift::kGrowsSlower});
  const auto rate = rates.find(scope.heap->label(scope.name));
  return rate != rates.end() && rate->second * change > 0;
}

// What keeps the runs from being compared in full.
std::vector<std::string> doubts_about(const Diff& diff) {
  std::vector<std::string> doubts;
  std::vector<std::string> unscanned;
  for (const Side side : {kOld, kNew}) {
    const std::vector<std::string> gaps = gaps_in(*diff.profiles[side]);
    if (!gaps.empty()) {
      doubts.push_back(cat("The ", run_name(side), " is incomplete: ", join_words(gaps), "."));
    } else if (const size_t count = diff.assurance(side, Question::kLeaks).unchecked) {
      unscanned.push_back(cat(diff.has_scan(side) ? counted(count, "process") + " of " : "", "the ",
                              run_name(side)));
    }
  }
  const bool is_neither = unscanned.size() == 2 && !diff.has_scan(kOld) && !diff.has_scan(kNew);
  // Sample mode never scans, and the verdict says that it compares estimates.
  if (!unscanned.empty() && !(is_neither && diff.has_estimates())) {
    doubts.push_back(
        cat("Leaks were not checked in ", is_neither ? "either run" : join_words(unscanned), "."));
  }
  return doubts;
}

// What the old run failed to show can make something seem new, but never hide what is. So the new
// run's assurance decides, and the old one's only qualifies a failure.
Measurement qualified(const Diff& diff, Question question, Measurement measured) {
  const Assurance& of_old_run = diff.assurance(kOld, question);
  if (!measured.is_within_limit && !of_old_run.holds()) {
    measured.message += cat(", though in the old run ", of_old_run.obstacle);
  }
  return measured;
}

Assurance in_new_run(Assurance assurance) {
  if (!assurance.holds()) assurance.obstacle.insert(0, "in the new run, ");
  return assurance;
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
  const auto rates = [&](Shift shift, double direction) {
    return in_words(sum_of_causes(report, {shift}), direction, 2, [](double bytes) {
      return format_bytes(static_cast<uint64_t>(std::abs(bytes))) + "/s";
    });
  };
  const auto amounts = [&](const ByScope& totals, double direction, size_t most) {
    return in_words(totals, direction, most,
                    [&](double bytes) { return report.signed_bytes(bytes); });
  };
  add("Now grows: ", rates(Shift::kStartsGrowing, 1));
  add("Grows faster: by ", rates(Shift::kGrowsFaster, 1));
  add("Loses more: ", amounts(sum_of_causes(report, {Shift::kLosesMore}), 1, 2));
  if (!sentences.empty()) verdict.health = Health::kBad;
  add("Gone: ", findings(Change::kGone));
  add("The growth is gone: ", rates(Shift::kStopsGrowing, -1));
  add("Grows more slowly: by ", rates(Shift::kGrowsSlower, -1));
  add("Loses less: ", amounts(sum_of_causes(report, {Shift::kLosesLess}), -1, 2));
  const ByScope peaks = of_each_scope(report, unexplained_peak);
  const ByScope footprints = of_each_scope(report, unexplained_footprint);
  const ByScope kept = kept_bytes(report);
  const auto has_much_more = [](const ByScope& totals) {
    return std::ranges::any_of(totals, [](const auto& total) { return total.second >= 1 << 20; });
  };
  if (verdict.health == Health::kClean &&
      std::ranges::any_of(std::array{peaks, footprints, kept}, has_much_more))
    verdict.health = Health::kUncertain;
  add("Higher peak: ", amounts(peaks, 1, 2));
  add("Holds more while it runs: ", amounts(footprints, 1, 2));
  add(diff.is_interval ? "Gained: " : "Keeps more: ", amounts(kept, 1, diff.is_interval ? 2 : 1));
  add("Lower peak: ", amounts(peaks, -1, 1));
  add("Holds less while it runs: ", amounts(footprints, -1, 1));
  add(diff.is_interval ? "Gave back: " : "Keeps less: ", amounts(kept, -1, 1));
  if (sentences.empty() && !report.causes.empty())
    sentences.emplace_back("Bytes moved between sites, but each scope keeps as much as before.");
  for (const Side side : {kOld, kNew}) {
    for (const std::string& note :
         verdict_on(*diff.profiles[side], diff.summaries[side], {}).notes) {
      verdict.notes.push_back(cat("In the ", run_name(side), ": ", note));
    }
  }
  const std::vector<std::string> doubts = doubts_about(diff);
  if (!doubts.empty() && verdict.health == Health::kClean) verdict.health = Health::kUncertain;
  const std::vector<std::string>& chosen = report.view.scopes;
  for (const std::string& name : chosen) {
    if (diff.profiles[kOld]->scopes().find(name) || diff.profiles[kNew]->scopes().find(name))
      continue;
    verdict.notes.push_back(cat("No scope of either run is called ", name, "."));
  }
  const auto is_whole = [](const Profile* profile) { return gaps_in(*profile).empty(); };
  if (sentences.empty() && std::ranges::all_of(diff.profiles, is_whole)) {
    sentences.push_back(
        cat("No change", chosen.empty() ? "" : " in " + join_words(chosen),
            report.view.heap.empty() ? "" : cat(" in the ", report.view.heap, " heap"),
            diff.has_estimates() ? " beyond the sampling error." : "."));
  }
  sentences.insert(sentences.end(), doubts.begin(), doubts.end());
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
  return is_in_view(view, diff.scope_of(site), site.heap());
}

bool DiffReport::is_listed(const ScopeChange& scope) const {
  return is_in_view(view, scope.name, *scope.heap);
}

double unexplained_peak(const DiffReport& report, const ScopeChange& scope) {
  const double change = scope.peak_bytes;
  return change == 0 || is_explained(report, scope, change) ? 0 : change;
}

double unexplained_footprint(const DiffReport& report, const ScopeChange& scope) {
  const double change = scope.footprint_bytes;
  if (change == 0 || unexplained_peak(report, scope) / change >= 0.5) return 0;
  return is_explained(report, scope, change) ? 0 : change;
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
    SumOverHeaps<double> gains;
    for (const SiteChange& site : diff.sites)
      gains.add(site.heap(), std::max<double>(0, bytes_of(site)));
    return gains.total();
  };
  const auto is_under = [](const Budget& budget, const std::string& scope, const Heap& heap) {
    return budget.covers(heap) && absl::EqualsIgnoreCase(budget.scope, scope);
  };
  const auto gain_of_scopes = [&](const Budget* budget, double ScopeChange::*part) {
    SumOverHeaps<double> gains;
    for (const ScopeChange& scope : diff.scopes) {
      if (budget == nullptr || is_under(*budget, scope.name, *scope.heap))
        gains.add(*scope.heap, gain_of_scope(diff, scope, part));
    }
    return gains.total();
  };
  const auto assurance = [&](Question question) {
    return in_new_run(diff.assurance(kNew, question));
  };
  std::vector<GateResult> results;
  if (gates.finding) {
    const size_t count = count_findings(diff, Change::kNew);
    results.emplace_back(
        Question::kCorruption,
        qualified(diff, Question::kCorruption, {count == 0, counted(count, "new finding")}),
        assurance(Question::kCorruption));
  }
  if (gates.growth) {
    const auto of_new_growth = [&](uint64_t SiteSum::*figure) {
      return static_cast<uint64_t>(sum([&](const SiteChange& site) {
        const uint64_t before = site.sums[kOld].*figure;
        const bool is_worse = site.growth == Change::kNew || site.growth == Change::kGrew;
        return is_worse ? std::max(site.sums[kNew].*figure, before) - before : 0;
      }));
    };
    const uint64_t rate = of_new_growth(&SiteSum::bytes_per_second);
    const uint64_t gained = of_new_growth(&SiteSum::gained_bytes);
    const Measurement measured =
        rate == 0 ? Measurement{true, "no site was seen to start growing, or to grow much faster"}
                  : against_floor(static_cast<double>(gained), gates.growth_floor,
                                  cat("new growth of ", format_bytes(rate), "/s, or ",
                                      format_bytes(gained), " over the run"));
    results.emplace_back(Question::kGrowth, qualified(diff, Question::kGrowth, measured),
                         in_new_run(growth_assurance(*diff.profiles[kNew], gates.growth_floor)));
  }
  if (gates.leak) {
    const double lost = std::max(sum([](const SiteChange& site) { return site.lost_bytes; }),
                                 gain_of_scopes(nullptr, &ScopeChange::lost_bytes));
    const double maybe = sum([](const SiteChange& site) { return site.maybe_lost_bytes; });
    Assurance of_both = assurance(Question::kLeaks);
    if (of_both.holds() && maybe != 0 &&
        lost + maybe > static_cast<double>(gates.leak_floor.value_or(0))) {
      of_both.obstacle = "the new run loses blocks at sites that no leak scan saw in the old run";
    }
    results.emplace_back(
        Question::kLeaks,
        lost == 0 ? Measurement{true, "no site loses more"}
                  : against_floor(lost, gates.leak_floor, report.signed_bytes(lost) + " lost"),
        of_both);
  }
  for (const Budget& budget : gates.budgets) {
    const double at_sites = sum([&](const SiteChange& site) {
      const std::string& library = diff.profile_of(site).scope_name(site.shown().site->library);
      return is_under(budget, diff.scope_of(site), site.heap()) ||
                     is_under(budget, library, site.heap())
                 ? site.bytes
                 : 0;
    });
    const double added = std::max(at_sites, gain_of_scopes(&budget, &ScopeChange::counted_bytes));
    results.emplace_back(budget,
                         qualified(diff, Question::kAmounts,
                                   {added <= static_cast<double>(budget.bytes),
                                    report.signed_bytes(added) + " at sites that are new or grew"}),
                         assurance(Question::kAmounts));
  }
  return results;
}

std::string version_label(const ModuleChange& module, Side side) {
  const std::optional<ModuleVersion>& own = module.versions[side];
  const std::optional<ModuleVersion>& other = module.versions[1 - side];
  if (!own) return "absent";
  std::string label = own->version;
  if (label.empty() || (other && other->version == label)) {
    label += cat(
        label.empty() ? "" : " ",
        own->build_id.empty()
            ? (other
                   ? cat("a build of ", counted(own->file_bytes, "byte"),
                         own->file_bytes == other->file_bytes && side == kNew ? ", made again" : "")
                   : "present")
            : "build " + own->build_id.substr(0, 8));
  }
  return own->is_embedded ? cat(label, " in ", base_name(own->path)) : label;
}

}  // namespace heapledger::analysis
