#include "analysis/export/html.h"

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>

#include "analysis/base/text.h"
#include "analysis/export/flame_tree.h"
#include "analysis/export/page_data.h"
#include "analysis/profile/holders.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"
#include "analysis/report/text_parts.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kMostMarks = 50;

// Empty if it is the only one.
std::string process_label(const ProcessProfile& process) {
  return process.is_alone ? ""
                          : cat(program_name(*process.record), " (pid ", process.record->pid, ")");
}

struct ListedSite {
  const ProcessProfile* process;
  const Site* site;
};

// The most urgent first.
std::vector<ListedSite> listed_sites(const Report& report) {
  const SiteFilter is_listed(report.profile, report.view);
  std::vector<ListedSite> sites;
  for (const ProcessProfile& process : report.profile.processes()) {
    for (const Site& site : process.sites) {
      if (is_listed(site)) sites.push_back({&process, &site});
    }
  }
  std::ranges::stable_sort(sites, std::greater(), [](const ListedSite& entry) {
    const Site& site = *entry.site;
    return std::tuple(site.counts_as_growing() ? site.growth.bytes_per_second : 0,
                      site.counted(kSurelyLost).bytes, site.outstanding.bytes,
                      site.outstanding.blocks);
  });
  return sites;
}

void write_pools_and_marks(const Report& report, JsonWriter& json, PageData& data) {
  data.table("pools",
             {{"Pool", "text"},
              {"Outstanding", "bytes"},
              {"Resident", "bytes"},
              {"Peak", "bytes"},
              {"To turn it off", "text"}},
             rows_in(report.view, report.summary.pools), [&](const Total& row) {
               json.key("cells").tuple(row.heap->label(row.site->pool->name), row.outstanding.bytes,
                                       row.resident(), row.peak.bytes,
                                       pool_switch(*row.site->pool));
             });
  std::vector<std::pair<const ProcessProfile*, const ledger::Mark*>> marks;
  for (const ProcessProfile& process : report.profile.processes()) {
    for (const ledger::Mark& mark : process.record->marks) marks.emplace_back(&process, &mark);
  }
  data.table("marks",
             {{"Mark", "text"}, {"Process", "text"}, {"Time", "time"}, {"Outstanding", "text"}},
             at_most(marks, report.view.top.value_or(kMostMarks)), [&](const auto& entry) {
               const auto [process, mark] = entry;
               std::vector<std::string> held;
               for (const HeapTotal& total : process->heaps) {
                 const uint64_t bytes = total.record->timeline[mark->moment].outstanding.bytes;
                 if (bytes != 0 && report.view.shows(*total.heap))
                   held.push_back(cat(format_bytes(bytes), " in the ", total.heap->title()));
               }
               json.key("cells").tuple(mark->name, process_label(*process), mark->time_us,
                                       join_words(held));
             });
}

void write_peaks(const Report& report, JsonWriter& json, PageData& data) {
  constexpr size_t kOwnersOfEach = 5;
  const std::vector<Peak> peaks = find_peaks(report.profile, report.view);
  data.table("peaks",
             {{"Of", "text"},
              {"Peak", "bytes"},
              {"Process", "text"},
              {"Time", "time"},
              {"Held then", "text"}},
             peaks, [&](const Peak& peak) {
               json.key("cells").tuple(peak.title(), peak.bytes, process_label(*peak.process),
                                       peak.time_us, peak_scopes(peak));
             });
  std::vector<std::pair<const Peak*, const Total*>> owners;
  for (const Peak& peak : peaks) {
    if (peak.heap == nullptr) continue;
    for (const Total& owner : at_most(peak.owners, kOwnersOfEach))
      owners.emplace_back(&peak, &owner);
  }
  const Profile& profile = report.profile;
  data.table("peak_owners",
             {{"Scope", "scope"},
              {"At the peak", "bytes"},
              {"Blocks", "count"},
              {"Allocated in", "code"},
              {"Your code", "code"}},
             owners, [&](const auto& entry) {
               const Total& owner = *entry.second;
               data.site_row(profile, entry.first->process->stack(owner.site->where.stack),
                             owner_label(profile.scopes(), owner.scope, owner.heap, owner.inferred),
                             owner.outstanding.bytes, owner.outstanding.blocks);
             });
}

}  // namespace

void write_html(const Report& report, Output& out) {
  const Profile& profile = report.profile;
  write_page(out, [&](JsonWriter& json, PageData& data) {
    data.head(report.verdict, std::array{run_line("", profile)}, report.gates);
    json.key("shortages")
        .array(at_most(report.summary.shortages, 1),
               [&](const Shortage& shortage) { data.shortage(profile, shortage); });
    json.key("findings")
        .array(at_most(report.summary.findings, kMostFindings),
               [&](const FindingGroup& group) { data.finding(profile, group, ""); });
    json.key("timelines").open("[");
    data.timelines(profile, report.view, "");
    json.close("]");
    data.table("heaps",
               {{"Heap", "text"},
                {"Within", "text"},
                {"Outstanding", "bytes"},
                {"Blocks", "count"},
                {"Peak", "bytes"},
                {"Allocated", "bytes"}},
               report.summary.heaps, [&](const Total& row) {
                 json.key("cells").tuple(row.heap->title(), row.heap->within, row.outstanding.bytes,
                                         row.outstanding.blocks, row.peak.bytes,
                                         row.allocated.bytes);
               });
    write_pools_and_marks(report, json, data);
    write_peaks(report, json, data);
    data.table("scopes",
               {{"Scope", "scope"},
                {"Outstanding", "bytes"},
                {"Error", "error"},
                {"Blocks", "count"},
                {"Lost", "bytes"},
                {"Growth", "rate"},
                {"Suppressed", "bytes"},
                {"Allocated", "bytes"}},
               rows_in(report.view, report.summary.scopes), [&](const Total& row) {
                 json.key("cells").tuple(
                     owner_label(profile.scopes(), row.scope, row.heap, row.inferred),
                     row.outstanding.bytes, standard_error(row.outstanding_variance),
                     row.outstanding.blocks, lost_figure(row), growth_figure(row),
                     row.suppressed.bytes, row.allocated.bytes);
               });

    std::vector<ListedSite> sites = listed_sites(report);
    FlameTree flame;
    Stack stack;
    for (const auto& [process, site] : sites) {
      if (!site->heap->is_chosen_by(report.view.heap)) continue;
      process->expand(site->where.stack, stack);
      flame.add(profile, stack,
                {site->outstanding.bytes, site->counted(kSurelyLost).bytes,
                 site->counts_as_growing() ? site->growth.peak.bytes : 0, site->allocated.bytes});
    }
    json.key("metrics").tuple("Outstanding", "Lost", "Growing", "Allocated");
    flame.write(json.key("flame"));

    std::erase_if(sites, [&](const ListedSite& entry) {
      return entry.site->outstanding.blocks == 0 && !entry.site->counts_as_growing() &&
             !report.view.all_sites;
    });
    json.field("site_count", sites.size());
    data.table(
        "sites",
        {{"Scope", "scope"},
         {"Outstanding", "bytes"},
         {"Error", "error"},
         {"Blocks", "count"},
         {"Lost", "bytes"},
         {"Growth", "rate"},
         {"Allocated in", "code"},
         {"Your code", "code"}},
        at_most(sites, report.view.top.value_or(kMostSites)), [&](const ListedSite& entry) {
          const Site& site = *entry.site;
          data.site_row(
              profile, entry.process->stack(site.where.stack),
              owner_label(profile.scopes(), site.scope, site.heap, site.inferred),
              site.outstanding.bytes, standard_error(site.outstanding_variance),
              site.outstanding.blocks,
              figure(site.counted(kSurelyLost).bytes, entry.process->unscanned_bytes(site) != 0),
              figure(site.growth.bytes_per_second, site.growth.trend == Trend::kUnknown));
          json.field("held_by", held_by_phrase(*entry.process, site));
        });
  });
}

}  // namespace heapledger::analysis
