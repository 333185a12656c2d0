#include "analysis/profile/group_growth.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/profile/rise.h"
#include "analysis/profile/suppressor.h"
#include "analysis/profile/timeline_sum.h"

namespace heapledger::analysis {
namespace {

// The moments between which a timeline gained the last three quarters of `gained_bytes`. The first
// quarter may be mixed with warm-up.
std::pair<size_t, size_t> stretch_of_rise(std::span<const ledger::Sample> timeline,
                                          uint64_t gained_bytes) {
  const auto bytes = [](const ledger::Sample& sample) { return sample.outstanding.bytes; };
  const auto top = std::ranges::max_element(timeline, {}, bytes);
  const uint64_t base = bytes(*top) - std::min(bytes(*top), gained_bytes - gained_bytes / 4);
  auto first_above = top;
  while (first_above != timeline.begin() && bytes(first_above[-1]) > base) --first_above;
  return {first_above == timeline.begin() ? kNoMoment : first_above[-1].moment, top->moment};
}

void share_out(const Growth& growth, std::span<const ledger::Sample> timeline,
               std::span<Site* const> sites, Grouping grouping) {
  const auto [start, end] = stretch_of_rise(timeline, growth.gained_bytes);
  std::vector<double> gains;
  double all_gains = 0;
  // A site that only happens to be high at the end has been as high before. Those count only if
  // no other has gained.
  for (const bool wants_new_high : {true, false}) {
    if (all_gains != 0) break;
    gains.clear();
    for (const Site* site : sites) {
      uint64_t before = sample_at(site->timeline, start).outstanding.bytes;
      for (const ledger::Sample& sample : site->timeline) {
        if (wants_new_high && start != kNoMoment && sample.moment <= start)
          before = std::max(before, sample.outstanding.bytes);
      }
      const uint64_t after = sample_at(site->timeline, end).outstanding.bytes;
      all_gains += gains.emplace_back(after - std::min(after, before));
    }
  }
  for (size_t index = 0; index < sites.size(); ++index) {
    if (gains[index] == 0) continue;
    const auto share_of = [&](uint64_t whole) {
      const double share = std::round(static_cast<double>(whole) * gains[index] / all_gains);
      return static_cast<uint64_t>(std::clamp(share, 1.0, 1e19));
    };
    Site& site = *sites[index];
    site.judged_by = grouping;
    site.growth.trend = growth.trend;
    site.growth.doubt = growth.doubt;
    site.growth.missing_us = growth.missing_us;
    if (growth.trend == Trend::kGrowing)
      site.growth.bytes_per_second = share_of(growth.bytes_per_second);
    site.growth.gained_bytes = share_of(growth.gained_bytes);
  }
}

void judge_group(const ProcessProfile& process, std::span<Site* const> sites, Grouping grouping) {
  double most_bytes = 0;
  for (const Site* site : sites) most_bytes += static_cast<double>(site->growth.peak.bytes);
  if (most_bytes < kLeastRiseBytes) return;
  TimelineSum sum;
  Usage usage;
  for (const Site* site : sites) {
    sum.add(site->timeline);
    usage += *site;
  }
  const std::vector<ledger::Sample> timeline = sum.samples();
  const Growth growth = growth_of(process, timeline, sites.front()->where.heap, usage);
  const auto is_in_doubt = [](const Site* site) { return site->growth.doubt != Doubt::kNone; };
  const bool raises_doubt =
      growth.doubt == Doubt::kLateRise && std::ranges::none_of(sites, is_in_doubt);
  if (growth.trend == Trend::kGrowing || raises_doubt) share_out(growth, timeline, sites, grouping);
}

// From its first block to its most.
uint64_t time_to_fill(const Site& site, const ledger::Process& record) {
  const auto bytes = [](const ledger::Sample& sample) { return sample.outstanding.bytes; };
  const uint32_t top = std::ranges::max_element(site.timeline, {}, bytes)->moment;
  return record.moments[top].time_us - record.moments[site.timeline.front().moment].time_us;
}

// Imports take seconds, and do more work than many a program after them. But a program may also
// run within one, or import again and again.
bool is_filled_by_import(const Site& site, const ledger::Process& record) {
  return site.is_in_import && !site.timeline.empty() &&
         time_to_fill(site, record) < std::min(watched_us(record.moments) / 2, kLongestStartUpUs);
}

// A start-up is also a rising sum of many sites, but it passes each of them once. So in a run that
// may be nothing else, a group has only the sites that rise again and again, or whose samples are
// too few to show that.
bool may_join_group(const Site& site, const ledger::Process& record) {
  constexpr uint64_t kLeastShareOfLife = 8;
  if (site.growth.trend == Trend::kGrowing || site.timeline.empty() ||
      is_filled_by_import(site, record))
    return false;
  const uint64_t run_us = watched_us(record.moments);
  if (run_us > kLongestStartUpUs || site.allocated_variance != 0) return true;
  const uint64_t first_us = record.moments[site.timeline.front().moment].time_us;
  return time_to_fill(site, record) >
         (record.moments.back().time_us - first_us) / kLeastShareOfLife;
}

// A site that may join groups. In this order, those of any group follow one another.
struct Member {
  [[nodiscard]] bool is_with(const Member& other, Grouping grouping) const {
    return heap == other.heap && counts == other.counts &&
           (grouping == Grouping::kHeap || scope == other.scope) &&
           (grouping != Grouping::kCause || cause == other.cause);
  }
  std::strong_ordering operator<=>(const Member&) const = default;

  uint32_t heap = 0;
  // What is suppressed, the system's or a test runner's must not make the others' growth count, nor
  // hide it.
  bool counts = false;
  ScopeId scope = kUnknownScope;
  uint64_t cause = 0;
  Site* site = nullptr;
};

void judge_groups(const ProcessProfile& process, std::span<const Member> members,
                  Grouping grouping) {
  std::vector<Site*> group;
  for (size_t index = 0; index < members.size(); ++index) {
    if (members[index].site->growth.trend != Trend::kGrowing) group.push_back(members[index].site);
    if (index + 1 < members.size() && members[index + 1].is_with(members[index], grouping))
      continue;
    if (group.size() > 1) judge_group(process, group, grouping);
    group.clear();
  }
}

// A program may join its threads only at its end. They are no leak, nor is what libc kept for them.
void discount_late_joins(ProcessProfile& process) {
  const auto was_given_back = [](const Site& site) {
    return !site.timeline.empty() &&
           site.timeline.back().outstanding.bytes < site.growth.peak.bytes / 2;
  };
  const auto is_stack = [](const Site& site) {
    return site.where.entry == wire::Entry::kThreadStack;
  };
  if (std::ranges::none_of(
          process.sites, [&](const Site& site) { return is_stack(site) && was_given_back(site); }))
    return;
  std::erase_if(process.growing_parts,
                [](const PartGrowth& part) { return part.part == Part::kStacks; });
  for (Site& site : process.sites) {
    if ((is_stack(site) || site.scope == kSystemScope) && was_given_back(site)) {
      site.growth = {.trend = Trend::kSteady, .peak = site.growth.peak};
    }
  }
}

// Python's arenas grow with the objects in them, which are judged for themselves.
void discount_arenas(ProcessProfile& process) {
  const std::vector<ledger::Heap>& heaps = process.record->heaps;
  const auto objects = std::ranges::find(heaps, wire::kPymallocHeap, &ledger::Heap::name);
  if (objects == heaps.end() || objects->coverage == wire::Coverage::kPartial) return;
  // Their samples may be too few to show what the arenas do.
  const auto says_enough = [&](const Site& site) {
    return objects->coverage == wire::Coverage::kComplete || site.is_in_import ||
           site.growth.trend == Trend::kGrowing;
  };
  for (Site& site : process.sites) {
    if (site.where.heap != wire::kMmapHeap || site.growth.gained_bytes == 0 ||
        !site.is_interpreters)
      continue;
    const auto [start, end] = stretch_of_rise(site.timeline, site.growth.gained_bytes);
    const auto gain = [&, start = start, end = end](const Site& of) {
      return static_cast<double>(sample_at(of.timeline, end).outstanding.bytes) -
             static_cast<double>(sample_at(of.timeline, start).outstanding.bytes);
    };
    double explained = 0;
    for (const Site& other : process.sites) {
      if (other.heap->name == objects->name && says_enough(other)) explained += gain(other);
    }
    if (explained >= gain(site) / 3)
      site.growth = {.trend = Trend::kSteady, .peak = site.growth.peak};
  }
}

// A pool may reserve one mapping and fill it for hours. One that is full can grow no further.
void judge_pages_in_use(ProcessProfile& process) {
  constexpr uint64_t kLeastGain = uint64_t{1} << 20;
  std::map<uint32_t, TimelineSum> by_number;
  for (const ledger::Residence& residence : process.record->residences) {
    by_number[process.recorded_sites[residence.site].number].add(residence.timeline.unpacked());
  }
  for (Site& site : process.sites) {
    const auto found = by_number.find(site.number);
    if (found == by_number.end() || site.growth.trend == Trend::kGrowing) continue;
    const std::vector<ledger::Sample> timeline = found->second.samples();
    const Growth growth = find_resident_growth(timeline, *process.record);
    if (growth.gained_bytes < kLeastGain) continue;
    const uint64_t most = std::ranges::max(timeline, {}, [](const ledger::Sample& sample) {
                            return sample.outstanding.bytes;
                          }).outstanding.bytes;
    if (most >= site.growth.peak.bytes - site.growth.peak.bytes / 8) continue;
    site.grows_within = true;
    site.growth = {.trend = Trend::kGrowing,
                   .bytes_per_second = growth.bytes_per_second,
                   .gained_bytes = growth.gained_bytes,
                   .peak = site.growth.peak};
  }
}

// Of the many stacks that fill one cache, some look like a leak by chance. So a site with many
// peers at its line, most of which do not grow, grows only if the line does.
void discount_chance(ProcessProfile& process) {
  constexpr ptrdiff_t kManyPeers = 8;
  const auto line_of = [](const Site& site) {
    return std::tuple(site.where.heap, site.scope, site.cause);
  };
  const auto grows = [](const Site* site) { return site->growth.trend == Trend::kGrowing; };
  std::map<std::tuple<uint32_t, ScopeId, uint64_t>, std::vector<Site*>> lines;
  for (const Site& site : process.sites) {
    if (grows(&site)) lines.try_emplace(line_of(site));
  }
  for (Site& site : process.sites) {
    if (const auto line = lines.find(line_of(site)); line != lines.end())
      line->second.push_back(&site);
  }
  for (const auto& [line, sites] : lines) {
    TimelineSum sum;
    Usage usage;
    std::vector<uint64_t> other_peaks;
    for (const Site* site : sites) {
      sum.add(site->timeline);
      usage += *site;
      if (!grows(site)) other_peaks.push_back(site->growth.peak.bytes);
    }
    const ptrdiff_t enough = std::max(kManyPeers, 2 * std::ranges::count_if(sites, grows));
    if (std::ssize(other_peaks) < enough ||
        growth_of(process, sum.samples(), std::get<0>(line), usage).trend == Trend::kGrowing) {
      continue;
    }
    std::ranges::sort(other_peaks, std::greater());
    for (Site* site : sites) {
      Growth& growth = site->growth;
      if (!grows(site) || growth.peak.bytes / 2 > other_peaks[enough - 1]) continue;
      growth.trend = site->allocated_variance == 0 ? Trend::kSteady : Trend::kUnknown;
      growth.bytes_per_second = growth.gained_bytes = 0;
    }
  }
}

// Returns what they have gained.
uint64_t discount_test_runners(ProcessProfile& process) {
  uint64_t gained = 0;
  for (Site& site : process.sites) {
    if (site.growth.gained_bytes == 0 || !site.is_test_runners) continue;
    gained += site.growth.gained_bytes;
    site.growth = {.trend = Trend::kSteady, .peak = site.growth.peak};
  }
  return gained;
}

// Many a program keeps a little for each test, thread or file. Until it adds up to an eighth of the
// process's heaps, or 2 MiB, it is too early to tell. And some of what a test runner keeps lies in
// blocks that the tests used first.
void doubt_slight_growth(ProcessProfile& process, uint64_t runners_gain) {
  const uint64_t held =
      sum_over_heaps(process.heaps, [](const HeapTotal& heap) { return heap.record->peak.bytes; });
  const auto counted = [&](uint64_t Growth::*figure) {
    return sum_over_heaps(process.sites, [&](const Site& site) {
      return site.counts_as_growing() ? site.growth.*figure : 0;
    });
  };
  const uint64_t enough = std::max(std::min<uint64_t>(held / 8, 2 << 20), runners_gain / 4);
  const uint64_t gained = counted(&Growth::gained_bytes);
  if (gained == 0 || gained >= enough) return;
  const uint64_t rate = std::max<uint64_t>(counted(&Growth::bytes_per_second), 1);
  for (Site& site : process.sites) {
    if (!site.counts_as_growing()) continue;
    site.growth.trend = Trend::kUnknown;
    site.growth.doubt = Doubt::kLateRise;
    site.growth.bytes_per_second = 0;
    site.growth.missing_us = (enough - gained) * 1'000'000 / rate;
  }
}

// What a heap has gained as a whole, as far as that is known in a process that was joined late.
uint64_t net_gain(const ledger::Process& process, const ledger::Heap& heap) {
  const auto less = [](uint64_t bytes, uint64_t part) { return bytes - std::min(bytes, part); };
  const uint64_t counted =
      heap.older_bytes_freed ? less(heap.totals.outstanding.bytes, *heap.older_bytes_freed) : 0;
  if (heap.device || !process.memory) return counted;
  const wire::Memory& memory = *process.memory;
  return std::max(counted, less(memory.resident_bytes, memory.file_bytes + memory.tool_bytes +
                                                           process.older_resident_bytes));
}

// To attach, a full cache that turns over looks like one that grows.
void doubt_replacements(ProcessProfile& process) {
  const ledger::Process& record = *process.record;
  if (!record.is_joined_late) return;
  std::vector<uint64_t> gained(record.heaps.size());
  for (const Site& site : process.sites) {
    if (site.growth.trend == Trend::kGrowing) gained[site.where.heap] += site.growth.gained_bytes;
  }
  for (Site& site : process.sites) {
    const ledger::Heap& heap = record.heaps[site.where.heap];
    const bool is_measured = !heap.device_uuid.empty();
    if (site.growth.trend != Trend::kGrowing || is_measured ||
        net_gain(record, heap) >= gained[site.where.heap] / 2)
      continue;
    site.growth.trend = Trend::kUnknown;
    site.growth.doubt = Doubt::kMayReplaceOlder;
    site.growth.bytes_per_second = 0;
  }
}

}  // namespace

Growth growth_of(const ProcessProfile& process, std::span<const ledger::Sample> timeline,
                 uint32_t heap, const Usage& usage) {
  return find_growth(timeline, *process.record, heap, usage.allocated, usage.allocated_variance);
}

void judge_growth(ProcessProfile& process) {
  for (Site& site : process.sites) {
    site.growth = growth_of(process, site.timeline, site.where.heap, site);
    if (site.growth.gained_bytes != 0 && is_filled_by_import(site, *process.record))
      site.growth = {.trend = Trend::kOneOff, .peak = site.growth.peak};
  }
  discount_chance(process);
  std::vector<Member> members;
  for (Site& site : process.sites) {
    if (may_join_group(site, *process.record))
      members.push_back({site.where.heap, site.growth_counts() && !site.is_test_runners, site.scope,
                         site.cause, &site});
  }
  std::ranges::sort(members);
  for (const Grouping grouping : {Grouping::kCause, Grouping::kScope, Grouping::kHeap})
    judge_groups(process, members, grouping);
  judge_pages_in_use(process);
  discount_arenas(process);
  process.growing_parts = find_growing_parts(*process.record);
  discount_late_joins(process);
  const uint64_t runners_gain = discount_test_runners(process);
  for (Site& site : process.sites) {
    if (site.scope == kSystemScope && site.growth.trend == Trend::kGrowing)
      charge_to_caller(process, site);
  }
  doubt_replacements(process);
  doubt_slight_growth(process, runners_gain);
}

void charge_to_caller(const ProcessProfile& process, Site& site) {
  site.scope = caller_of_system(*site.chain);
  site.rules = site.callers_rules;
  apply_rules(process, site);
}

}  // namespace heapledger::analysis
