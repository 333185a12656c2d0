#include <algorithm>

#include "analysis/base/text.h"
#include "analysis/export/html.h"
#include "analysis/export/page_facts.h"
#include "analysis/report/text_parts.h"
#include "analysis/report/versions.h"

namespace heapledger::analysis {
namespace {

// A matched site has no one timeline, so the charts of a diff are of scopes.
void add_timelines(const DiffReport& report, Side side, ModelWriter& model) {
  for (const ProcessProfile& process : report.diff.profiles[side]->processes()) {
    const uint32_t number =
        model.add_process(process, start_us_of(process), side == kOld ? "old" : "new");
    for (const Total& row : process.scopes) {
      if (!report.view.shows(*row.heap) || row.timeline.empty()) continue;
      model.add_row(number, *row.heap, process.scope_table()[row.scope].name, 0, row.timeline, {},
                    /*for_charts=*/true);
    }
  }
}

void add_change(const Diff& diff, const SiteChange& site, ModelWriter& model) {
  using enum ModelWriter::Figure;
  const auto& [before, after] = site.sums;
  const SiteSum& shown = site.shown();
  ModelWriter::Extras extras;
  for (const auto& [figure, value] :
       std::initializer_list<std::pair<ModelWriter::Figure, uint64_t>>{
           {kSites, shown.site_count},
           {kOutstanding, after.outstanding.bytes},
           {kOldOutstanding, before.outstanding.bytes},
           {kVariance, static_cast<uint64_t>(std::min(
                           1e19, before.outstanding_variance + after.outstanding_variance))},
           {kLost, after.lost.bytes},
           {kOldLost, before.lost.bytes},
           {kUnscanned, before.unscanned_bytes + after.unscanned_bytes},
           {kGrowth, after.bytes_per_second},
           {kOldGrowth, before.bytes_per_second},
           {kHeld, after.held_bytes},
           {kOldHeld, before.held_bytes}}) {
    extras.figures[figure] = value;
  }
  model.add_row(0, site.heap(), diff.scope_of(site),
                model.add_stack(*shown.process, shown.site->where.stack, shown.site->is_cut_off),
                {}, extras);
}

std::string_view first_measure(const DiffReport& report) {
  if (report.causes.empty()) return "outstanding";
  for (const Shift shift : {Shift::kStartsGrowing, Shift::kGrowsFaster, Shift::kLosesMore,
                            Shift::kStopsGrowing, Shift::kGrowsSlower}) {
    if (std::ranges::count(report.causes, shift, &ChangedCause::shift) != 0)
      return is_about_growth(shift) ? "growth" : "lost";
  }
  return "outstanding";
}

void write_diff_tables(JsonWriter& json, const DiffReport& report) {
  std::vector<ScopeChange> scopes = report.diff.scopes;
  std::erase_if(scopes, [&](const ScopeChange& scope) {
    return !report.is_listed(scope) || (scope.peak_bytes == 0 && scope.footprint_bytes == 0);
  });
  write_table(json, "Scopes whose peak or footprint changed",
              {{"Scope", "text"},
               {"Old peak", "bytes"},
               {"New peak", "bytes"},
               {"Change in the peak", "change"},
               {"Change in the footprint", "change"}},
              scopes, [&](const ScopeChange& scope) {
                json.key("cells").tuple(scope.heap->label(scope.name), scope.rows[kOld].peak.bytes,
                                        scope.rows[kNew].peak.bytes, scope.peak_bytes,
                                        scope.footprint_bytes);
              });
  write_table(json, "Modules that differ", {{"Module", "text"}, {"Old", "text"}, {"New", "text"}},
              report.diff.modules, [&](const ModuleChange& module) {
                json.key("cells").tuple(module.name, version_label(module, kOld),
                                        version_label(module, kNew));
              });
}

}  // namespace

std::string page_model(const DiffReport& report) {
  const Diff& diff = report.diff;
  ModelWriter model;
  for (const Side side : {kOld, kNew}) add_timelines(report, side, model);
  for (const SiteChange& site : diff.sites) {
    if (report.is_listed(site)) add_change(diff, site, model);
  }
  std::vector<Card> cards;
  for (const FindingChange& finding : diff.findings) {
    if (cards.size() < kMostCards)
      cards.push_back(finding_card(finding.group, change_name(finding.change), model));
  }
  return model.finish([&](JsonWriter& json) {
    write_head(json, report.verdict,
               std::array{"Old: " + run_description(*diff.profiles[kOld]),
                          "New: " + run_description(*diff.profiles[kNew])},
               report.gates);
    write_cards(json, cards, model);
    json.key("diff").object([&] {
      json.field("oldWeight", -diff.work.difference(1, 0));
      json.field("newWeight", diff.work.difference(0, 1));
      json.field("per", !diff.work.is_given     ? ""
                        : diff.work.shows_slope ? " per iteration"
                                                : " per unit");
      json.field("oldMoment", moment_phrase(*diff.profiles[kOld]));
      json.field("newMoment", moment_phrase(*diff.profiles[kNew]));
    });
    json.key("first").object([&] { json.field("measure", first_measure(report)); });
    json.key("tables").open("[");
    write_diff_tables(json, report);
    json.close("]");
    json.key("closing").tuple(versions_sentence(*diff.profiles[kNew], diff.summaries[kNew]));
  });
}

}  // namespace heapledger::analysis
