#include "analysis/profile/rollup.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "analysis/base/text.h"
#include "analysis/profile/group_growth.h"
#include "analysis/profile/timeline_sum.h"
#include "collector/wire/site_id.h"

namespace heapledger::analysis {
namespace {

void add_site(const ProcessProfile& process, const Site& site, Total& row) {
  if (row.site_count++ == 0) {
    row.heap = site.heap;
    row.site = &site;
    row.scope = site.scope;
  }
  row.Usage::operator+=(site);
  row.inferred |= site.inferred;
  row.lost += site.counted(kSurelyLost);
  row.possibly_lost += site.counted(kPossible);
  row.unscanned_bytes += process.unscanned_bytes(site);
  const Growth& growth = site.growth;
  if (growth.trend == Trend::kGrowing) {
    row.growth.trend = Trend::kGrowing;
    row.growth.bytes_per_second += growth.bytes_per_second;
    row.growth.gained_bytes += growth.gained_bytes;
  }
  if (!site.growth_counts()) return;
  row.bytes_per_second += growth.bytes_per_second;
  (growth.doubt == Doubt::kNone ? row.gained_bytes : row.doubtful_bytes) += growth.gained_bytes;
  row.has_unknown_trend |= growth.trend == Trend::kUnknown &&
                           (site.outstanding.blocks != 0 || growth.doubt != Doubt::kNone);
}

// The median over time, which a short spike or the teardown does not move.
uint64_t footprint_of(std::span<const ledger::Sample> timeline,
                      std::span<const ledger::Moment> moments) {
  std::vector<std::pair<uint64_t, uint64_t>> levels;  // The bytes, and how long they were held.
  for (size_t index = 0; index < timeline.size(); ++index) {
    const size_t next =
        index + 1 < timeline.size() ? timeline[index + 1].moment : moments.size() - 1;
    levels.emplace_back(timeline[index].outstanding.bytes,
                        moments[next].time_us - moments[timeline[index].moment].time_us);
  }
  std::ranges::sort(levels, std::greater());
  uint64_t held_us = 0;
  for (const auto& [bytes, duration_us] : levels) {
    held_us += duration_us;
    if (held_us >= watched_us(moments) / 2) return bytes;
  }
  return 0;
}

// Whether and how fast a row grows is settled by its sites, to which judge_growth has handed down
// the growth of every group. The rest follows from its timeline.
void add_history(const ProcessProfile& process, const TimelineSum& sum, Total& row) {
  row.timeline = sum.samples();
  const Growth of_sites =
      std::exchange(row.growth, growth_of(process, row.timeline, row.site->where.heap, row));
  row.peak = row.growth.peak;
  for (const ledger::Sample& sample : row.timeline) {
    if (sample.outstanding == row.peak) row.peak_variance = variance_of(sample.error);
  }
  row.footprint = footprint_of(row.timeline, process.record->moments);
  const bool grows = of_sites.trend == Trend::kGrowing;
  if (grows || row.growth.trend == Trend::kGrowing) {
    row.growth.trend = of_sites.trend;
    row.growth.doubt = Doubt::kNone;
    row.growth.bytes_per_second = of_sites.bytes_per_second;
    row.growth.gained_bytes = of_sites.gained_bytes;
  } else if (row.doubtful_bytes != 0) {
    row.growth.trend = Trend::kUnknown;
  }
}

// A scope that only passes calls on gets a row for this.
void add_inclusive_amounts(ProcessProfile& process) {
  absl::flat_hash_map<std::pair<const Chain*, const Heap*>, Amount> by_chain;
  for (const Site& site : process.sites) {
    if (site.outstanding.blocks != 0) by_chain[{site.chain, site.heap}] += site.outstanding;
  }
  absl::flat_hash_map<std::pair<ScopeId, const Heap*>, size_t> positions;
  for (const Total& row : process.scopes)
    positions.try_emplace({row.scope, row.heap}, positions.size());
  for (const auto& [key, amount] : by_chain) {
    const auto [chain, heap] = key;
    for (auto scope = chain->begin(); scope != chain->end(); ++scope) {
      if (std::find(chain->begin(), scope, *scope) != scope) continue;
      const auto [position, is_new] = positions.try_emplace({*scope, heap}, positions.size());
      Total& row = is_new ? process.scopes.emplace_back() : process.scopes[position->second];
      row.scope = *scope;
      row.heap = heap;
      row.inclusive += amount;
    }
  }
}

}  // namespace

uint64_t key_of(const Site& site, Grouping grouping) {
  switch (grouping) {
    case Grouping::kSite:
      return site.id;
    case Grouping::kCause:
      return wire::mix_id(site.cause, site.scope);
    case Grouping::kScope:
      return site.scope;
    default:
      return 0;
  }
}

std::vector<Total> rollup(const ProcessProfile& process, const RowKey& key, History history) {
  std::vector<Total> rows;
  std::vector<TimelineSum> timelines;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, size_t> positions;
  for (const Site& site : process.sites) {
    const std::optional<uint64_t> own = key(site);
    if (!own) continue;
    const size_t position =
        positions.try_emplace({*own, site.where.heap}, rows.size()).first->second;
    if (position == rows.size()) {
      rows.emplace_back();
      timelines.emplace_back();
    }
    add_site(process, site, rows[position]);
    if (history == History::kWith) timelines[position].add(site.timeline);
  }
  for (size_t index = 0; history == History::kWith && index < rows.size(); ++index)
    add_history(process, timelines[index], rows[index]);
  return rows;
}

std::vector<Total> rollup(const ProcessProfile& process, Grouping grouping, History history) {
  return rollup(
      process, [grouping](const Site& site) { return key_of(site, grouping); }, history);
}

std::vector<Total> rollup_at(const ProcessProfile& process, size_t moment, const RowKey& key) {
  std::vector<Total> rows;
  std::vector<uint64_t> largest;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, size_t> positions;
  for (const Site& site : process.sites) {
    const std::optional<uint64_t> own = key(site);
    const ledger::Sample then = own ? sample_at(site.timeline, moment) : ledger::Sample();
    if (!own || then.outstanding.blocks == 0) continue;
    const auto [position, is_new] = positions.try_emplace({*own, site.where.heap}, rows.size());
    Total& row = is_new ? rows.emplace_back() : rows[position->second];
    uint64_t& most = is_new ? largest.emplace_back() : largest[position->second];
    if (is_new || then.outstanding.bytes > most) {
      most = then.outstanding.bytes;
      row.heap = site.heap;
      row.site = &site;
      row.scope = site.scope;
    }
    ++row.site_count;
    row.inferred |= site.inferred;
    row.outstanding += then.outstanding;
    row.outstanding_variance += variance_of(then.error);
  }
  std::ranges::stable_sort(rows, holds_more);
  return rows;
}

Total total_of(const ProcessProfile& process, const Site& site) {
  Total row;
  add_site(process, site, row);
  row.growth = site.growth;
  row.peak = site.growth.peak;
  return row;
}

void add_totals(ProcessProfile& process, History history) {
  process.scopes = rollup(process, Grouping::kScope, history);
  add_inclusive_amounts(process);
  const auto by_pool = [](const Site& site) {
    return site.pool == nullptr ? std::nullopt : std::optional(stable_hash(site.pool->name));
  };
  process.pools = rollup(process, by_pool, history);
  std::ranges::sort(process.scopes, [](const Total& left, const Total& right) {
    return holds_more(left, right) ||
           (!holds_more(right, left) &&
            std::tie(left.scope, *left.heap) < std::tie(right.scope, *right.heap));
  });
  for (Total& row : rollup(process, Grouping::kHeap, history)) {
    Total& total = process.heaps[row.site->where.heap - 1];
    total = std::move(row);
  }
  for (uint32_t number = 1; number <= process.heaps.size(); ++number) {
    HeapTotal& total = process.heaps[number - 1];
    if (total.site == nullptr && history == History::kWith)
      total.growth = growth_of(process, {}, number, total);
    total.peak = total.record->peak;  // Which is exact, also between moments.
  }
  for (Total& row : process.scopes) {
    if (row.site != nullptr || history == History::kWithout) continue;
    const auto heap = std::ranges::find(process.heaps, row.heap, &Total::heap);
    row.growth = growth_of(process, {}, heap - process.heaps.begin() + 1, row);
  }
}

uint64_t counted_growth_of(const ProcessProfile& process) {
  uint64_t rate =
      sum_over_heaps(process.heaps, [](const Total& heap) { return heap.bytes_per_second; });
  for (const PartGrowth& part : process.growing_parts)
    rate += part.is_counted ? part.growth.bytes_per_second : 0;
  return rate;
}

void TotalOverProcesses::add(const ProcessProfile& process, const Total& row) {
  sum_ += row;
  if (row.bytes_per_second == 0) return;
  const ledger::Process& record = *process.record;
  const uint64_t end_us = record.start_unix_us + record.moments.back().time_us;
  growing_.push_back({end_us - watched_us(record.moments), end_us, row.bytes_per_second});
}

// The mean rate over the time in which any of them ran.
Total TotalOverProcesses::total() const {
  Total total = sum_;
  if (growing_.size() < 2) return total;
  std::vector<Stretch> stretches = growing_;
  std::ranges::sort(stretches, {}, &Stretch::start_us);
  double weighted = 0;
  double covered_us = 0;
  uint64_t reached_us = 0;
  for (const auto& [start_us, end_us, rate] : stretches) {
    weighted += static_cast<double>(rate) * static_cast<double>(end_us - start_us);
    covered_us +=
        static_cast<double>(std::max(end_us, reached_us) - std::max(start_us, reached_us));
    reached_us = std::max(reached_us, end_us);
  }
  total.bytes_per_second = static_cast<uint64_t>(
      std::clamp(std::round(weighted / std::max(covered_us, 1.0)), 1.0, 1e19));
  return total;
}

}  // namespace heapledger::analysis
