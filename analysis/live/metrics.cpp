#include "analysis/live/metrics.h"

#include <absl/strings/str_replace.h>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

// Clients choose the label values. Those beyond these numbers share one.
constexpr size_t kMostGroups = 1000;
constexpr ptrdiff_t kMostOfOneService = 50;
constexpr size_t kMostScopeSeries = 10'000;

std::string label_value(std::string_view text) {
  constexpr size_t kLongestLabel = 100;
  return absl::StrReplaceAll(printable(text.substr(0, kLongestLabel)),
                             {{"\\", "\\\\"}, {"\"", "\\\""}});
}

// Raises `counted` to `total`, and returns by how much.
uint64_t advance(uint64_t& counted, uint64_t total) {
  return total > counted ? total - std::exchange(counted, total) : 0;
}

class Family {
 public:
  Family(std::string& page, std::string_view name, std::string_view help)
      : page_(page), name_(cat("heapledger_", name)) {
    page += cat("# HELP ", name_, " ", help, "\n# TYPE ", name_,
                name.ends_with("_total") ? " counter\n" : " gauge\n");
  }

  void add(const std::string& labels, uint64_t value) const {
    page_ += cat(name_, labels.empty() ? "" : cat("{", labels, "}"), " ", value, "\n");
  }

 private:
  std::string& page_;
  std::string name_;
};

std::string further_label(std::string_view key, std::string_view value) {
  return cat(",", key, "=\"", label_value(value), "\"");
}

std::string label_text(std::span<const LabelSet::value_type> labels) {
  std::string text;
  for (const auto& [key, value] : labels) text += further_label(key, value);
  return text.substr(1);
}

bool fills_more(const ledger::MemoryLimit& left, const ledger::MemoryLimit& right) {
  return left.bytes != 0 &&
         static_cast<double>(left.used_bytes) * static_cast<double>(right.bytes) >=
             static_cast<double>(right.used_bytes) * static_cast<double>(left.bytes);
}

}  // namespace

// Beyond a bound it loses the user's labels, and beyond the next its names too.
Metrics::Group& Metrics::group_of(const ledger::Process& process) {
  const LabelSet labels = label_set_of(process);
  const std::string& service = labels[1].second;
  std::string text = label_text(labels);
  const auto of_service = [&](const auto& item) { return item.second.service == service; };
  if (!groups_.contains(text) && std::ranges::count_if(groups_, of_service) >= kMostOfOneService)
    text = label_text(std::span(labels).first(2));
  if (!groups_.contains(text) && groups_.size() >= kMostGroups)
    text = label_text(LabelSet{{"program", kOtherLabel}, {"service", kOtherLabel}});
  Group& group = groups_[text];
  group.service = service;
  group.forget_at = os::Clock::now() + std::chrono::hours(1);
  return group;
}

Metrics::ScopeSeries& Metrics::series_of(Group& group, const std::string& scope, const Heap& heap) {
  SeriesByLabels& known = heap.is_standard() ? group.standard_heaps : group.further_heaps;
  std::string labels = further_label("scope", scope);
  if (!heap.is_standard()) {
    labels += further_label("heap", heap.name);
    if (heap.device) labels += further_label("device", cat(*heap.device));
    if (!heap.within.empty()) labels += further_label("within", heap.within);
  }
  if (series_count_ >= kMostScopeSeries && !known.contains(labels)) {
    labels = further_label("scope", kOtherLabel);
    if (!heap.is_standard()) labels += further_label("heap", kOtherLabel);
  }
  const auto [series, is_new] = known.try_emplace(labels);
  series_count_ += is_new ? 1 : 0;
  return series->second;
}

void Metrics::count(const server::Client& client, const LiveView& view) {
  const ledger::Process& process = *view.process.record;
  std::shared_ptr<CountedSoFar>& counted = view.counted;
  if (!counted) {
    std::shared_ptr<CountedSoFar>& earlier = counted_[{client.owner(), client.stream}];
    if (!earlier) earlier = std::make_shared<CountedSoFar>();
    counted = earlier;
  }
  Group& group = group_of(process);
  ++group.gauges.processes[static_cast<size_t>(last_mode(process))];
  group.gauges.resident_bytes += view.state.decoder.now().resident_bytes;
  const auto parts = parts_of(view.state.decoder.now().memory, 0);
  for (size_t part = 0; part < kPartCount; ++part) group.gauges.parts[part] += parts[part];

  for (const Total& row : view.process.scopes) {
    const Heap& heap = *row.heap;
    if (row.scope == kUnreadScope) {
      if (heap.is_main()) group.gauges.unattributed_bytes += row.outstanding.bytes;
      continue;
    }
    if (row.site_count == 0) continue;
    const std::string& scope = view.scopes[row.scope].name;
    ScopeSeries& series = series_of(group, scope, heap);
    if (heap.role == Heap::Role::kMappings) {
      series.mapped_bytes += row.outstanding.bytes;
      continue;
    }
    Amount& before = counted->allocated[{scope, heap}];
    series.now += row;
    series.allocated +=
        {advance(before.bytes, row.allocated.bytes), advance(before.blocks, row.allocated.blocks)};
  }
  FindingCounts findings{};
  for (const Finding& finding : view.process.findings) {
    const wire::Finding& facts = finding.record->facts;
    // A counter cannot take back a bad free that turns out to be suppressed.
    const bool must_wait = has_suppressions_ && finding.scope == kUnreadScope && is_bad_free(facts);
    if (finding.suppression == nullptr && !must_wait)
      findings[static_cast<size_t>(facts.kind)] += finding.count;
  }
  for (size_t kind = 0; kind < findings.size(); ++kind) {
    group.findings[kind] += advance(counted->findings[kind], findings[kind]);
  }
  uint64_t failed_requests = 0;
  for (const wire::Shortage& shortage : process.shortages) failed_requests += shortage.count;
  group.failed_requests += advance(counted->failed_requests, failed_requests);
  group.memory_kills += advance(counted->memory_kills, was_killed_for_memory(process) ? 1 : 0);
  if (fills_more(process.outside.limit, group.gauges.limit))
    group.gauges.limit = process.outside.limit;
  if (const std::optional<uint64_t> left = view.state.limit_watch.seconds_left())
    group.gauges.seconds_left = std::min(*left, group.gauges.seconds_left.value_or(UINT64_MAX));
}

// Apart from count, where a site of the system stays the system's even while it grows: a counter
// cannot move to another scope.
void Metrics::count_growth(const LiveView& view) {
  Group& group = group_of(*view.process.record);
  for (const PartGrowth& part : view.process.growing_parts) {
    if (part.is_counted)
      group.gauges.growth_of_parts[static_cast<size_t>(part.part)] += part.growth.bytes_per_second;
  }
  for (const Total& row : view.process.scopes) {
    if (row.scope == kUnreadScope || row.bytes_per_second == 0) continue;
    ScopeSeries& series = series_of(group, view.scopes[row.scope].name, *row.heap);
    const bool is_mapped = row.heap->role == Heap::Role::kMappings;
    (is_mapped ? series.mapped_growth_per_second : series.growth_per_second) +=
        row.bytes_per_second;
  }
}

void Metrics::count_last(const LiveProcess& process) {
  const std::lock_guard lock(mutex_);
  const server::Client& client = process.session().client();
  process.with_profile(Figures::kAmounts, [&](const LiveView& view) {
    count(client, view);
    if (view.process.record->ending == wire::Ending::kLost) return;
    counted_.erase({client.owner(), client.stream});
  });
  forget_old();
}

void Metrics::forget_old() {
  constexpr size_t kMostRemembered = 1 << 15;
  if (counted_.size() > kMostRemembered) {
    std::erase_if(counted_, [](const auto& item) { return item.second.use_count() == 1; });
  }
  const auto now = os::Clock::now();
  for (auto item = groups_.begin(); item != groups_.end();) {
    Group& group = item->second;
    const bool is_old = now >= group.forget_at;
    if (is_old) {
      series_count_ -= std::exchange(group.standard_heaps, {}).size() +
                       std::exchange(group.further_heaps, {}).size();
    }
    // A counter that came back with the value that it left with would raise no alert.
    const bool has_alerted = group.findings != FindingCounts{} || group.memory_kills != 0;
    const bool goes = is_old && (!has_alerted || groups_.size() > kMostGroups / 2);
    item = goes ? groups_.erase(item) : std::next(item);
  }
}

std::string Metrics::page(const daemon::Roster& roster, LiveProcesses& processes) {
  const std::lock_guard lock(mutex_);
  for (auto& [name, group] : groups_) {
    group.gauges = {};
    for (SeriesByLabels* known : {&group.standard_heaps, &group.further_heaps}) {
      for (auto& [labels, series] : *known) series = {series.allocated, {}, 0};
    }
  }
  for (const LiveProcess& process : processes.connected()) {
    process.with_profile(Figures::kAmounts,
                         [&](const LiveView& view) { count(process.session().client(), view); });
    process.with_profile(Figures::kOlderTrends, [&](const LiveView& view) { count_growth(view); });
  }
  forget_old();

  std::string page;
  Family(page, "build_info", "The collector's version.")
      .add("version=\"" HEAPLEDGER_VERSION "\"", 1);
  Family(page, "collector_refused_clients_total", "Connections that the collector refused.")
      .add("", roster.refused_clients);
  Family(page, "collector_dropped_processes_total", "Processes whose ledgers could not be saved.")
      .add("", roster.dropped_processes);
  Family(page, "collector_table_bytes",
         "Memory of the processes' tables, which --max-memory limits.")
      .add("", roster.table_bytes);
  Family(page, "collector_ledger_bytes", "Size of the ledgers, which --max-disk limits.")
      .add("", roster.ledger_bytes);
  Family(page, "collector_unsaved_ledgers", "Ledgers that could not be written.")
      .add("", roster.unsaved_ledgers);
  write_scopes(page);
  write_groups(page);
  write_limits(page);
  return page;
}

void Metrics::write_scopes(std::string& page) const {
  using Figure = uint64_t (*)(const ScopeSeries&);
  const auto by_scope = [&](SeriesByLabels Group::*heaps, std::string_view name,
                            std::string_view help, Figure figure_of) {
    const Family family(page, name, help);
    for (const auto& [label, group] : groups_) {
      for (const auto& [labels, series] : group.*heaps)
        family.add(cat(label, labels), figure_of(series));
    }
  };
  const auto by_scope_and_heap = [&](std::string_view name, std::string_view help,
                                     Figure figure_of) {
    by_scope(&Group::standard_heaps, name, cat(help, " Of malloc and new."), figure_of);
    by_scope(&Group::further_heaps, cat("heap_", name), cat(help, " Of each further heap."),
             figure_of);
  };
  by_scope_and_heap("outstanding_bytes", "Bytes allocated and not freed.",
                    [](const ScopeSeries& series) { return series.now.outstanding.bytes; });
  by_scope_and_heap("outstanding_blocks", "Blocks allocated and not freed.",
                    [](const ScopeSeries& series) { return series.now.outstanding.blocks; });
  by_scope_and_heap(
      "outstanding_error_bytes", "Standard error of the outstanding bytes; errors add in squares.",
      [](const ScopeSeries& series) { return standard_error(series.now.outstanding_variance); });
  if (has_suppressions_) {
    by_scope_and_heap("suppressed_bytes", "The part of the outstanding bytes that is suppressed.",
                      [](const ScopeSeries& series) { return series.now.suppressed.bytes; });
  }
  by_scope_and_heap("allocated_bytes_total", "Bytes allocated.",
                    [](const ScopeSeries& series) { return series.allocated.bytes; });
  by_scope_and_heap("allocated_blocks_total", "Blocks allocated.",
                    [](const ScopeSeries& series) { return series.allocated.blocks; });
  by_scope(&Group::standard_heaps, "mapped_bytes",
           "Bytes of anonymous mappings that the program made itself.",
           [](const ScopeSeries& series) { return series.mapped_bytes; });
  by_scope_and_heap("growth_bytes_per_second", "How fast it grows; 0 unless it is judged to.",
                    [](const ScopeSeries& series) { return series.growth_per_second; });
  by_scope(&Group::standard_heaps, "mapped_growth_bytes_per_second",
           "How fast the mapped bytes grow; 0 unless they are judged to.",
           [](const ScopeSeries& series) { return series.mapped_growth_per_second; });
}

void Metrics::write_groups(std::string& page) const {
  const auto by_group = [&](std::string_view name, std::string_view help, uint64_t Gauges::*gauge) {
    const Family family(page, name, help);
    for (const auto& [label, group] : groups_) family.add(label, group.gauges.*gauge);
  };
  by_group("resident_bytes", "Resident memory of the processes.", &Gauges::resident_bytes);
  by_group("unattributed_bytes", "Outstanding bytes that are in no scope until names are read.",
           &Gauges::unattributed_bytes);

  const auto by_part = [&](std::string_view name, std::string_view help,
                           std::array<uint64_t, kPartCount> Gauges::*gauges) {
    const Family family(page, name, help);
    for (const auto& [label, group] : groups_) {
      for (size_t part = 0; part < kPartCount; ++part) {
        family.add(cat(label, further_label("part", words_for(static_cast<Part>(part)).key)),
                   (group.gauges.*gauges)[part]);
      }
    }
  };
  by_part("resident_part_bytes", "What resident memory consists of, as last measured.",
          &Gauges::parts);
  by_part("resident_growth_bytes_per_second", "How fast a part grows that no site explains.",
          &Gauges::growth_of_parts);

  const Family processes(page, "processes", "Processes that are connected.");
  for (const auto& [label, group] : groups_) {
    for (size_t mode = 0; mode < group.gauges.processes.size(); ++mode) {
      if (static_cast<wire::Mode>(mode) == wire::Mode::kOther && group.gauges.processes[mode] == 0)
        continue;
      processes.add(cat(label, further_label("mode", mode_name(static_cast<wire::Mode>(mode)))),
                    group.gauges.processes[mode]);
    }
  }
  const Family failures(page, "out_of_memory_total", "Requests that failed for want of memory.");
  for (const auto& [label, group] : groups_) failures.add(label, group.failed_requests);
  const Family findings(page, "findings_total", "Heap corruptions, bad frees and crashes.");
  for (const auto& [label, group] : groups_) {
    for (size_t kind = 0; kind < group.findings.size(); ++kind) {
      if (static_cast<wire::FindingKind>(kind) == wire::FindingKind::kOther &&
          group.findings[kind] == 0)
        continue;
      findings.add(
          cat(label, further_label("kind", finding_name(static_cast<wire::FindingKind>(kind)))),
          group.findings[kind]);
    }
  }
}

void Metrics::write_limits(std::string& page) const {
  const Family limits(page, "memory_limit_bytes",
                      "The limit of the fullest cgroup of the processes.");
  for (const auto& [label, group] : groups_) {
    if (group.gauges.limit.bytes != 0) limits.add(label, group.gauges.limit.bytes);
  }
  const Family used(page, "memory_used_bytes", "What that cgroup uses, without cached files.");
  for (const auto& [label, group] : groups_) {
    if (group.gauges.limit.bytes != 0) used.add(label, group.gauges.limit.used_bytes);
  }
  const Family left(page, "memory_left_seconds",
                    "Until a limit is reached; absent unless use is rising.");
  for (const auto& [label, group] : groups_) {
    if (group.gauges.seconds_left) left.add(label, *group.gauges.seconds_left);
  }
  const Family kills(page, "memory_kills_total", "Processes that the kernel killed for memory.");
  for (const auto& [label, group] : groups_) kills.add(label, group.memory_kills);
}

}  // namespace heapledger::analysis
