#include <algorithm>
#include <cmath>

#include "analysis/base/text.h"
#include "analysis/export/html.h"
#include "analysis/export/page_facts.h"
#include "analysis/profile/holders.h"
#include "analysis/profile/sampling.h"
#include "analysis/report/resident_text.h"
#include "analysis/report/text_parts.h"
#include "analysis/report/versions.h"

namespace heapledger::analysis {
namespace {

std::string remark_on(const ProcessProfile& process, const Site& site) {
  if (site.timeline.empty()) return "";
  MarkGains gains;
  gains.add(process, site, site.outstanding.bytes);
  std::string remark;
  for (const std::string& phrase :
       {held_by_phrase(process, site), gained_during_phrase(gains),
        site.pool == nullptr ? "" : "chunks of " + site.pool->name,
        site.grows_within ? "its pages are filling" : std::string(),
        site.inferred ? "the scope is inferred from evidence inside the binary" : std::string(),
        site.suppression == nullptr ? "" : "suppressed by " + site.suppression->name}) {
    if (!phrase.empty()) remark += cat(remark.empty() ? "" : "; ", phrase);
  }
  return remark;
}

void add_sites(const ProcessProfile& process, const SiteFilter& is_listed, ModelWriter& model) {
  const uint32_t number = model.add_process(process, start_us_of(process), "");
  std::vector<const Site*> sites;
  for (const Site& site : process.sites) {
    if (is_listed(site)) sites.push_back(&site);
  }
  std::ranges::sort(sites, {}, &Site::fullest);
  std::map<uint32_t, uint32_t> thread_origins;
  for (const Site* site : sites) {
    const auto [origin, is_new] = thread_origins.try_emplace(site->where.thread_origin);
    if (is_new) origin->second = model.add_stack(process, origin->first);
    const bool is_unknown = site->growth_counts() && site->growth.trend == Trend::kUnknown &&
                            (site->outstanding.blocks != 0 || site->growth.doubt != Doubt::kNone);
    const ledger::Sample last =
        !process.moment
            ? ledger::Sample{0, static_cast<float>(std::sqrt(site->outstanding_variance)),
                             site->outstanding}
            : sample_at(site->timeline, process.record->moments.size());
    const ModelWriter::Extras extras = {
        {1, site->allocated.bytes, site->allocated.blocks, site->counted(kSurelyLost).bytes,
         site->counted(kPossible).bytes, site->suppressed.bytes,
         site->counts_as_growing() ? site->growth.bytes_per_second : 0,
         process.unscanned_bytes(*site), is_unknown ? 1U : 0U, last.outstanding.bytes,
         last.outstanding.blocks, static_cast<uint64_t>(std::min(1e19, variance_of(last.error)))},
        origin->second,
        remark_on(process, *site)};
    model.add_row(number, *site->heap, process.scope_table()[site->scope].name,
                  model.add_stack(process, site->where.stack, site->is_cut_off), site->timeline,
                  extras);
  }
}

// The page opens at the moment and on the heap that were asked for.
void write_first_selection(JsonWriter& json, const Report& report) {
  const MomentChoice& at = report.profile.at();
  const auto heap = std::ranges::find_if(
      report.profile.heaps(), [&](const Heap& each) { return each.is_called(report.view.heap); });
  json.key("first").object([&] {
    if (at.kind != MomentChoice::Kind::kEnd)
      json.field("at", at.kind == MomentChoice::Kind::kPeak ? "peak" : cat(at.time_us));
    if (heap != report.profile.heaps().end()) json.field("heap", printable(heap->title()));
  });
}

void write_tables(JsonWriter& json, const Report& report) {
  write_table(json, "Peaks",
              {{"Of", "text"},
               {"Peak", "bytes"},
               {"Time", "time"},
               {"Process", "text"},
               {"Held then", "text"}},
              find_peaks(report.profile, report.view), [&](const Peak& peak) {
                const ProcessProfile& process = *peak.process;
                json.key("cells").tuple(peak.title(), peak.bytes, peak.time_us,
                                        process.is_alone ? "" : process.label(), peak_scopes(peak));
                json.key("selects").object([&] {
                  json.field("process", process.is_alone ? "" : hex(process.record->stream, 16));
                  json.field("heap", peak.heap == nullptr ? "" : printable(peak.title()));
                  json.field("at", peak.heap == nullptr ? cat(start_us_of(process) + peak.time_us)
                                                        : "peak");
                  json.field("from", "");
                  json.field("measure", "outstanding");
                });
              });
  std::vector<Total> pools = report.summary.pools;
  std::erase_if(pools, [&](const Total& row) { return !report.view.shows(*row.heap); });
  write_table(
      json, "Pools that cannot be looked into: a chunk is charged to whoever made the pool grow",
      {{"Pool", "text"},
       {"Outstanding", "bytes"},
       {"Resident", "bytes"},
       {"Peak", "bytes"},
       {"To turn it off", "text"}},
      pools, [&](const Total& row) {
        json.key("cells").tuple(row.heap->label(row.site->pool->name), row.outstanding.bytes,
                                row.resident(), row.peak.bytes, pool_switch(*row.site->pool));
      });
  write_table(json, "Suppressions",
              {{"Rule", "text"}, {"Line", "text"}, {"Suppressed", "bytes"}, {"Bad frees", "count"}},
              report.profile.suppression_uses(), [&](const SuppressionUse& use) {
                json.key("cells").tuple(use.rule->name,
                                        cat(base_name(use.rule->file), ":", use.rule->line),
                                        use.amount.bytes, use.findings);
              });
}

}  // namespace

std::string page_model(const Report& report, const MoreFields& more) {
  const Profile& profile = report.profile;
  ModelWriter model;
  const SiteFilter is_listed(profile, report.view);
  for (const ProcessProfile& process : profile.processes()) add_sites(process, is_listed, model);
  std::vector<Card> cards;
  cards.reserve(kMostCards);
  for (const Shortage& shortage : report.summary.shortages)
    cards.push_back(shortage_card(profile, shortage, model));
  for (const FindingGroup& group : report.summary.findings) {
    if (cards.size() < kMostCards || &group == &report.summary.findings.back())
      cards.push_back(finding_card(group, "", model));
  }
  Output resident;
  Page page(resident, /*colour=*/false);
  write_resident_memory(page, report);
  return model.finish([&](JsonWriter& json) {
    write_head(json, report.verdict,
               std::array{cat(run_description(profile), growth_remark(profile))}, report.gates);
    write_cards(json, cards, model);
    write_first_selection(json, report);
    json.key("tables").open("[");
    write_tables(json, report);
    json.close("]");
    json.key("closing").tuple(resident.text(), versions_sentence(profile, report.summary));
    if (more) more(json);
  });
}

}  // namespace heapledger::analysis
