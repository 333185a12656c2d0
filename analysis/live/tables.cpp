#include "analysis/live/tables.h"

#include <algorithm>
#include <deque>
#include <set>

#include "analysis/base/text.h"
#include "analysis/live/table_row.h"
#include "analysis/profile/group_growth.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/rollup.h"
#include "analysis/report/finding_words.h"
#include "analysis/report/text_parts.h"
#include "collector/ledger/item_bytes.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

using Kind = TableRow::Kind;

constexpr size_t kLongestRowLabel = 400;
constexpr size_t kMostFindingRows = 256;

void append_row(std::string& table, TableRow row, const std::string& label) {
  row.label = std::string_view(label).substr(0, kLongestRowLabel);
  ledger::append_item(table, row);
}

TableRow row_of(const LiveView& view, Kind kind, const Total& total) {
  const auto silence = os::Clock::now() - view.state.last_heard;
  return {.kind = kind,
          .process = {view.state.shown_pid(), last_mode(*view.process.record),
                      view.state.decoder.now().time_us,
                      static_cast<uint64_t>(silence / std::chrono::microseconds(1))},
          .total = SentTotal::of(total)};
}

uint64_t count_findings(const ProcessProfile& process, auto&& applies) {
  uint64_t count = 0;
  for (const Finding& finding : process.findings) {
    if (finding.suppression == nullptr && applies(finding)) count += finding.count;
  }
  return count;
}

// The main heap's amounts, and the growth of any heap or part of resident memory.
TableRow process_row(const LiveView& view, Kind kind) {
  const ProcessProfile& process = view.process;
  TableRow row = row_of(view, kind, process.main_heap());
  row.total.counted_per_second = counted_growth_of(process);
  row.findings = count_findings(process, [](const Finding& /*finding*/) { return true; });
  row.is_incomplete = has_note(*process.record, wire::NoteKind::kBlindSpot);
  return row;
}

bool is_shown(const LiveView& view, ScopeId scope, std::string_view wanted) {
  return scope != kUnreadScope && (wanted.empty() || view.scopes[scope].name == wanted);
}

void append_findings(std::string& table, const LiveView& view, std::string_view scope) {
  size_t room = kMostFindingRows;
  for (const Finding& finding : view.process.findings) {
    if (finding.suppression != nullptr || !is_shown(view, finding.scope, scope)) continue;
    if (room-- == 0) return;
    const std::string& owner = view.scopes[finding.scope].name;
    append_row(
        table,
        {.kind = Kind::kFinding, .id = finding.site, .scope = owner, .findings = finding.count},
        cat(owner, ": ", finding_headline(*finding.record)));
  }
}

std::set<Site*> leading_sites(const LiveView& view, std::string_view scope) {
  constexpr size_t kSitesOfEachOrder = 200;
  std::vector<Site*> sites;
  for (Site& site : view.process.sites) {
    if (is_shown(view, site.scope, scope)) sites.push_back(&site);
  }
  std::set<Site*> leading;
  const auto take = [&](auto&& figure_of) {
    const auto end = sites.begin() + std::min<ptrdiff_t>(kSitesOfEachOrder, std::ssize(sites));
    std::ranges::nth_element(sites, end, std::greater(), figure_of);
    leading.insert(sites.begin(), end);
  };
  take([](const Site* site) { return site->outstanding.bytes; });
  take([](const Site* site) { return site->allocated.bytes; });
  std::erase_if(sites, [](const Site* site) { return !site->counts_as_growing(); });
  take([](const Site* site) { return site->growth.bytes_per_second; });
  return leading;
}

// "hwloc: hwloc_bitmap_alloc (bitmap.c:86) < main (main.c:12)"
std::string site_label(const std::string& owner_name, const Stack& stack) {
  if (stack.empty()) return owner_name;
  const size_t owner = operator_position(stack, owner_of_bytes(stack));
  const std::string label = cat(owner_name, ": ", frame_label(*stack[owner]));
  const Frame* caller = user_frame(stack);
  if (caller == stack[owner]) caller = owner + 1 < stack.size() ? stack[owner + 1] : nullptr;
  return caller == nullptr || !caller->is_listed() ? label
                                                   : cat(label, " < ", frame_label(*caller));
}

void write_site(Page& page, const ProcessProfile& process, const Site& site) {
  const Scopes& scopes = process.scope_table();
  page.line({cat("  ", owner_label(scopes, site.scope, site.heap, site.inferred), ": ",
                 format_bytes(site.outstanding.bytes), plus_minus(site.outstanding_variance),
                 " in ", counted(site.outstanding.blocks, "block"), " outstanding, of ",
                 format_bytes(site.allocated.bytes), " allocated; site ", hex(site.id, 16))});
  const Stack stack = process.stack(site.where.stack);
  write_stack(page, scopes, stack, owner_of_bytes(stack), Detail::kWhole);
  write_thread_origin(page, process, site.where, Detail::kWhole);
}

}  // namespace

std::string process_table(std::span<const LiveProcess> processes) {
  std::string table;
  for (const LiveProcess& process : processes) {
    process.with_profile(Figures::kTrends, [&](const LiveView& view) {
      TableRow row = process_row(view, Kind::kProcess);
      row.id = process.session().serial();
      const ledger::Process& record = *view.process.record;
      const std::string service = service_name(record);
      row.resident_bytes = view.state.decoder.now().resident_bytes;
      for (const HeapTotal& total : view.process.heaps) {
        if (!total.heap->is_main() && total.heap->within.empty())
          row.other_heaps_bytes += total.outstanding.bytes;
      }
      const std::string& host = process.session().client().host;
      std::string label =
          cat(host, host.empty() ? "" : ": ", service == program_name(record) ? "" : service + ": ",
              program_name(record));
      for (size_t index = 1; index < record.command.size() && label.size() < kLongestRowLabel;
           ++index) {
        label += cat(" ", record.command[index].substr(0, kLongestRowLabel));
      }
      append_row(table, row, label);
    });
  }
  return table;
}

std::string scope_table(const LiveProcess& process) {
  std::string table;
  process.with_profile(Figures::kTrends, [&](const LiveView& view) {
    append_findings(table, view, "");
    append_row(table, process_row(view, Kind::kAllScopes), "(all scopes)");
    for (const HeapTotal& total : view.process.heaps) {
      if (total.heap->is_main() || total.allocated.blocks == 0) continue;
      TableRow row = row_of(view, Kind::kHeap, total);
      row.id = stable_hash(total.heap->title());
      append_row(table, row,
                 cat("(the ", total.heap->title(), total.heap->within.empty() ? "" : ", within ",
                     total.heap->within, ")"));
    }
    for (const Total& total : view.process.scopes) {
      if (total.site == nullptr) continue;
      const bool is_unread = total.scope == kUnreadScope;
      TableRow row = row_of(view, is_unread ? Kind::kUnattributed : Kind::kScope, total);
      if (!is_unread) row.scope = view.scopes[total.scope].name;
      row.heap = total.site->where.heap;
      row.id = stable_hash(row.scope) + row.heap;
      row.findings = count_findings(view.process, [&](const Finding& finding) {
        return total.heap->is_main() && finding.scope == total.scope;
      });
      append_row(table, row, total.heap->label(is_unread ? "(reading names)" : row.scope));
    }
  });
  return table;
}

std::string site_table(const LiveProcess& process, std::string_view scope) {
  std::string table;
  std::vector<std::pair<TableRow, std::string>> rows;  // With the owner's label.
  std::vector<uint32_t> stacks;
  process.with_profile(Figures::kTrendsAndTimelines, [&](const LiveView& view) {
    append_findings(table, view, scope);
    for (Site* site : leading_sites(view, scope)) {
      if (site->growth.trend != Trend::kGrowing)
        site->growth = growth_of(view.process, site->timeline, site->where.heap, *site);
      TableRow row = row_of(view, Kind::kSite, total_of(view.process, *site));
      row.id = site->id;
      row.findings = count_findings(
          view.process, [&](const Finding& finding) { return finding.site == site->id; });
      rows.emplace_back(row, owner_label(view.scopes, site->scope, site->heap, site->inferred));
      stacks.push_back(site->where.stack);
    }
  });
  process.with_frames(stacks, [&](const FrameTable& frames) {
    for (size_t index = 0; index < rows.size(); ++index) {
      const auto& [row, owner] = rows[index];
      append_row(table, row, site_label(owner, frames.stack(0, stacks[index])));
    }
  });
  return table;
}

std::string site_details(const LiveProcess& process, uint64_t site) {
  ProcessProfile shown;
  std::deque<ledger::Finding> records;  // The process may replace its own meanwhile.
  std::vector<uint32_t> stacks;
  process.with_profile(Figures::kAmounts, [&](const LiveView& view) {
    for (const Site& found : view.process.sites) {
      if (found.id != site || found.scope == kUnreadScope) continue;
      shown.sites.push_back(found);
      stacks.insert(stacks.end(), {found.where.stack, found.where.thread_origin});
    }
    for (const Finding& finding : view.process.findings) {
      if (finding.site != site || finding.scope == kUnreadScope) continue;
      shown.findings.emplace_back(finding).record = &records.emplace_back(*finding.record);
      const wire::Finding& facts = finding.record->facts;
      stacks.push_back(facts.allocated.thread_origin);
      for (const FindingStack& part : finding_stacks(facts)) stacks.push_back(part.node);
      for (const wire::Victim& victim : finding.record->victims)
        stacks.push_back(victim.allocated_stack);
    }
  });
  Output out;
  Page page(out, /*colour=*/false);
  process.with_frames(stacks, [&](const FrameTable& frames) {
    process.session().with_state([&](const SessionState& state) {
      shown.record = shown.root = &state.decoder.process();
      shown.frames = &frames;
      for (const Finding& finding : shown.findings) {
        write_finding(page, {&shown, &finding, finding.count, 1}, Detail::kWhole);
        page.line();
      }
      for (const Site& found : shown.sites) write_site(page, shown, found);
    });
  });
  std::string table;
  uint64_t line = 0;
  for (std::string_view rest = out.text(); !rest.empty();) {
    ledger::append_item(table, TableRow{.id = ++line, .label = wire::take_until(rest, '\n')});
  }
  return table;
}

}  // namespace heapledger::analysis
