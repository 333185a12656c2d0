#include "analysis/live/metrics.h"

#include <absl/strings/str_replace.h>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

// Clients choose the label values. Those beyond these numbers share one.
constexpr size_t kMostPrograms = 1000;
constexpr size_t kMostScopeSeries = 10'000;
constexpr const char* kOtherLabel = "(other)";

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

std::string labels_of(const std::string& program, std::string_view further = {}) {
  return cat("program=\"", program, "\"", further);
}

}  // namespace

Metrics::Program& Metrics::program_named(const std::string& name) {
  const std::string label = label_value(name.empty() ? "unknown program" : name);
  const bool has_room = programs_.size() < kMostPrograms || programs_.contains(label);
  Program& program = programs_[has_room ? label : kOtherLabel];
  program.forget_at = os::Clock::now() + std::chrono::hours(1);
  return program;
}

Metrics::ScopeSeries& Metrics::series_of(Program& program, const std::string& scope,
                                         const Heap& heap) {
  SeriesByLabels& known = heap.is_standard() ? program.standard_heaps : program.further_heaps;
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
  Program& program = program_named(program_name(process));
  ++program.gauges.processes[static_cast<size_t>(last_mode(process))];
  program.gauges.resident_bytes += view.state.decoder.now().resident_bytes;
  const auto parts = parts_of(view.state.decoder.now().memory, 0);
  for (size_t part = 0; part < kPartCount; ++part) program.gauges.parts[part] += parts[part];

  for (const Total& row : view.process.scopes) {
    const Heap& heap = *row.heap;
    if (row.scope == kUnreadScope) {
      if (heap.is_main()) program.gauges.unattributed_bytes += row.outstanding.bytes;
      continue;
    }
    if (row.site_count == 0) continue;
    const std::string& scope = view.scopes[row.scope].name;
    ScopeSeries& series = series_of(program, scope, heap);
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
    program.findings[kind] += advance(counted->findings[kind], findings[kind]);
  }
  uint64_t failed_requests = 0;
  for (const wire::Shortage& shortage : process.shortages) failed_requests += shortage.count;
  program.failed_requests += advance(counted->failed_requests, failed_requests);
}

// Apart from count, where a site of the system stays the system's even while it grows: a counter
// cannot move to another scope.
void Metrics::count_growth(const LiveView& view) {
  Program& program = program_named(program_name(*view.process.record));
  for (const PartGrowth& part : view.process.growing_parts) {
    if (part.is_counted)
      program.gauges.growth_of_parts[static_cast<size_t>(part.part)] +=
          part.growth.bytes_per_second;
  }
  for (const Total& row : view.process.scopes) {
    if (row.scope == kUnreadScope || row.bytes_per_second == 0) continue;
    ScopeSeries& series = series_of(program, view.scopes[row.scope].name, *row.heap);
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
  std::erase_if(programs_, [&](const auto& item) {
    if (now < item.second.forget_at) return false;
    series_count_ -= item.second.standard_heaps.size() + item.second.further_heaps.size();
    return true;
  });
}

std::string Metrics::page(const daemon::Roster& roster, LiveProcesses& processes) {
  const std::lock_guard lock(mutex_);
  for (auto& [name, program] : programs_) {
    program.gauges = {};
    for (SeriesByLabels* known : {&program.standard_heaps, &program.further_heaps}) {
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
  Family(page, "collector_table_bytes",
         "Memory of the processes' tables, which --max-memory limits.")
      .add("", roster.table_bytes);
  Family(page, "collector_ledger_bytes", "Size of the ledgers, which --max-disk limits.")
      .add("", roster.ledger_bytes);
  Family(page, "collector_unsaved_ledgers", "Ledgers that could not be written.")
      .add("", roster.unsaved_ledgers);
  write_programs(page);
  return page;
}

void Metrics::write_programs(std::string& page) const {
  using Figure = uint64_t (*)(const ScopeSeries&);
  const auto by_scope = [&](SeriesByLabels Program::*heaps, std::string_view name,
                            std::string_view help, Figure figure_of) {
    const Family family(page, name, help);
    for (const auto& [label, program] : programs_) {
      for (const auto& [labels, series] : program.*heaps)
        family.add(labels_of(label, labels), figure_of(series));
    }
  };
  const auto by_scope_and_heap = [&](std::string_view name, std::string_view help,
                                     Figure figure_of) {
    by_scope(&Program::standard_heaps, name, cat(help, " Of malloc and new."), figure_of);
    by_scope(&Program::further_heaps, cat("heap_", name), cat(help, " Of each further heap."),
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
  by_scope(&Program::standard_heaps, "mapped_bytes",
           "Bytes of anonymous mappings that the program made itself.",
           [](const ScopeSeries& series) { return series.mapped_bytes; });
  by_scope_and_heap("growth_bytes_per_second", "How fast it grows; 0 unless it is judged to.",
                    [](const ScopeSeries& series) { return series.growth_per_second; });
  by_scope(&Program::standard_heaps, "mapped_growth_bytes_per_second",
           "How fast the mapped bytes grow; 0 unless they are judged to.",
           [](const ScopeSeries& series) { return series.mapped_growth_per_second; });

  const auto by_program = [&](std::string_view name, std::string_view help,
                              uint64_t Gauges::*gauge) {
    const Family family(page, name, help);
    for (const auto& [label, program] : programs_)
      family.add(labels_of(label), program.gauges.*gauge);
  };
  by_program("resident_bytes", "Resident memory of the processes.", &Gauges::resident_bytes);
  by_program("unattributed_bytes", "Outstanding bytes that are in no scope until names are read.",
             &Gauges::unattributed_bytes);

  const auto by_part = [&](std::string_view name, std::string_view help,
                           std::array<uint64_t, kPartCount> Gauges::*gauges) {
    const Family family(page, name, help);
    for (const auto& [label, program] : programs_) {
      for (size_t part = 0; part < kPartCount; ++part) {
        family.add(labels_of(label, further_label("part", words_for(static_cast<Part>(part)).key)),
                   (program.gauges.*gauges)[part]);
      }
    }
  };
  by_part("resident_part_bytes", "What resident memory consists of, as last measured.",
          &Gauges::parts);
  by_part("resident_growth_bytes_per_second", "How fast a part grows that no site explains.",
          &Gauges::growth_of_parts);

  const Family processes(page, "processes", "Processes that are connected.");
  for (const auto& [label, program] : programs_) {
    for (size_t mode = 0; mode < program.gauges.processes.size(); ++mode) {
      if (static_cast<wire::Mode>(mode) == wire::Mode::kOther &&
          program.gauges.processes[mode] == 0)
        continue;
      processes.add(
          labels_of(label, further_label("mode", mode_name(static_cast<wire::Mode>(mode)))),
          program.gauges.processes[mode]);
    }
  }
  const Family failures(page, "out_of_memory_total", "Requests that failed for want of memory.");
  for (const auto& [label, program] : programs_)
    failures.add(labels_of(label), program.failed_requests);
  const Family findings(page, "findings_total", "Heap corruptions, bad frees and crashes.");
  for (const auto& [label, program] : programs_) {
    for (size_t kind = 0; kind < program.findings.size(); ++kind) {
      if (static_cast<wire::FindingKind>(kind) == wire::FindingKind::kOther &&
          program.findings[kind] == 0)
        continue;
      findings.add(
          labels_of(label,
                    further_label("kind", finding_name(static_cast<wire::FindingKind>(kind)))),
          program.findings[kind]);
    }
  }
}

}  // namespace heapledger::analysis
