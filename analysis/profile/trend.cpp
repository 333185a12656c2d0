#include "analysis/profile/trend.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <vector>

#include "analysis/profile/rise.h"
#include "analysis/profile/sampling.h"

namespace heapledger::analysis {
namespace {

using Moments = std::span<const ledger::Moment>;

constexpr double kLargestErrorShare = 0.125;  // Of an estimate that is called steady: 64 samples.

uint64_t whole_number(double value) { return static_cast<uint64_t>(std::clamp(value, 1.0, 1e19)); }

// What a process did between two moments: in blocks, or in bytes where blocks are sampled, because
// those are estimated far better.
struct Activity {
  double allocated = 0;
  double freed = 0;
};

// Up to each moment from the one before. Empty for a ledger of version 1, which gives each site its
// final count of allocations from the start, so that more seems to be kept than was allocated.
std::vector<Activity> activity_of(const ledger::Process& process, bool is_sampled) {
  const auto amount = is_sampled ? &wire::Amount::bytes : &wire::Amount::blocks;
  std::vector<Activity> activity(process.moments.size());
  double kept = 0;
  double impossible = 0;
  for (const ledger::Heap& heap : process.heaps) {
    for (size_t index = 1; index < heap.timeline.size(); ++index) {
      const auto change = [&](wire::Amount ledger::Totals::*total) {
        return static_cast<double>(heap.timeline[index].*total.*amount) -
               static_cast<double>(heap.timeline[index - 1].*total.*amount);
      };
      const double allocated = change(&ledger::Totals::allocated);
      const double gained = change(&ledger::Totals::outstanding);
      activity[index].allocated += std::max(allocated, 0.0);
      activity[index].freed += std::max(allocated - gained, 0.0);
      kept += std::max(gained, 0.0);
      impossible += std::max(gained - allocated, 0.0);
    }
  }
  if (impossible > kept / 20) activity.clear();
  return activity;
}

// Work is what was allocated and freed again: by allocations alone, any table that fills is a
// straight line. Where too little is seen to be freed, it is the time until the last allocation.
void set_work(std::span<Holding> timeline, std::span<const Activity> activity,
              uint64_t sample_bytes) {
  constexpr double kSamplesToShowIdleness = 10;
  constexpr double kSamplesForAClock = 300;
  if (activity.empty()) return;
  size_t allocating = 0;
  size_t freeing = 0;
  size_t last_allocation = 0;
  double freed = 0;
  for (size_t index = 1; index < timeline.size(); ++index) {
    if (activity[index].allocated == 0) continue;
    last_allocation = index;
    freed += activity[index].freed;
    ++allocating;
    if (activity[index].freed != 0) ++freeing;
  }
  const auto distance = static_cast<double>(sample_bytes);
  if (freed < kSamplesToShowIdleness * distance) return;
  const bool frees = 2 * freeing > allocating && freed >= kSamplesForAClock * distance;
  for (size_t index = 1; index < timeline.size(); ++index) {
    timeline[index].work = frees ? timeline[index - 1].work + activity[index].freed
                                 : timeline[std::min(index, last_allocation)].seconds;
  }
}

// A program that ends may free what it has piled up, in the last quarter of its run and without
// doing much else. Returns how many moments come before that.
size_t before_teardown(std::span<const Holding> timeline, std::span<const Activity> activity) {
  const double end = timeline.back().seconds;
  const double run = end - timeline.front().seconds;
  const auto late = std::ranges::lower_bound(timeline, end - run / 4, {}, &Holding::seconds);
  const double highest = std::ranges::max_element(late, timeline.end(), {}, &Holding::bytes)->bytes;
  const auto halfway = std::ranges::lower_bound(timeline, end - run / 2, {}, &Holding::seconds);
  if (timeline.back().bytes > std::midpoint(highest, halfway->bytes)) return timeline.size();
  size_t last = timeline.size() - 1;
  while (timeline[last].bytes < std::midpoint(highest, timeline.back().bytes)) --last;
  while (last > 0 && timeline[last - 1].bytes > timeline[last].bytes) --last;

  double allocated = 0;
  double allocated_later = 0;
  for (size_t index = 0; index < std::min(activity.size(), timeline.size()); ++index) {
    allocated += activity[index].allocated;
    if (index > last + 1) allocated_later += activity[index].allocated;
  }
  const double share = (end - timeline[last].seconds) / run;
  return share <= 0.25 && allocated_later <= allocated * share / 2 ? last + 1 : timeline.size();
}

// Python's shutdown, with the scan before it, may take seconds. Returns how many moments come
// before that, unless the program went on to work without it.
size_t before_python_ends(std::span<const Holding> timeline, const ledger::Process& process) {
  const auto last =
      std::find_if(process.marks.rbegin(), process.marks.rend(),
                   [](const ledger::Mark& mark) { return !wire::is_incident(mark.name); });
  if (last == process.marks.rend() || last->name != wire::kPythonEndsMark) return timeline.size();
  const std::span<const Holding> rest = timeline.subspan(last->moment);
  const bool goes_on = rest.back().seconds - rest.front().seconds > kLongestStartUpUs / 1e6 ||
                       std::ranges::max(rest, {}, &Holding::bytes).bytes >
                           1.125 * rest.front().bytes + kLeastRiseBytes;
  return goes_on ? timeline.size() : last->moment + 1;
}

Rise rise_of(std::span<const ledger::Sample> samples, const ledger::Process& process,
             absl::FunctionRef<uint64_t(size_t moment)> whole_at, uint64_t sample_bytes) {
  std::vector<Holding> timeline(process.moments.size());
  ledger::Sample held;
  for (size_t index = 0; index < timeline.size(); ++index) {
    if (!samples.empty() && samples.front().moment == index) {
      held = samples.front();
      samples = samples.subspan(1);
    }
    timeline[index] = {.seconds = static_cast<double>(process.moments[index].time_us) / 1e6,
                       .bytes = static_cast<double>(held.outstanding.bytes),
                       .variance = variance_of(held.error),
                       .heap_bytes = static_cast<double>(whole_at(index))};
  }
  const std::vector<Activity> activity = activity_of(process, sample_bytes != 0);
  const bool has_ended = process.ending == wire::Ending::kExit ||
                         process.ending == wire::Ending::kExec ||
                         process.ending == wire::Ending::kSignal;
  if (has_ended) timeline.resize(before_python_ends(timeline, process));
  if (has_ended) timeline.resize(before_teardown(timeline, activity));
  // The last moment then comes after a check of the heap, during which the program stood still.
  if ((has_ended || process.scan) && timeline.size() == process.moments.size()) timeline.pop_back();
  set_work(timeline, activity, sample_bytes);
  return find_rise(timeline);
}

// Made within a quarter of the run and kept. `top` is the first of the highest samples.
bool is_one_off(std::span<const ledger::Sample> timeline, size_t top, Moments moments,
                const wire::Amount& allocated) {
  const uint64_t peak = timeline[top].outstanding.bytes;
  const auto time_of = [&](size_t index) {
    return index < timeline.size() ? moments[timeline[index].moment].time_us
                                   : moments.back().time_us;
  };
  size_t release = timeline.size();
  while (timeline[release - 1].outstanding.bytes < peak - peak / 2) --release;
  const uint64_t quarter = moments.back().time_us / 4;
  const bool is_kept = release == timeline.size() || (time_of(release) >= 3 * quarter &&
                                                      time_of(release) - time_of(top) >= quarter);
  // Filling a vector or a table frees a few blocks on the way.
  const bool is_replaced = allocated.bytes / 4 > peak;
  return time_of(top) - time_of(0) <= quarter && is_kept && !is_replaced;
}

struct AfterWarmUp {
  ledger::Sample start;  // What was held when it ended.
  std::span<const ledger::Sample> samples;
  double duration_us = 0;
};

AfterWarmUp after_warm_up(std::span<const ledger::Sample> timeline,
                          std::span<const ledger::Moment> moments) {
  const uint64_t duration = watched_us(moments) - watched_us(moments) / 4;
  const auto first = std::ranges::upper_bound(
      timeline, moments.back().time_us - duration, {},
      [&](const ledger::Sample& sample) { return moments[sample.moment].time_us; });
  return {first == timeline.begin() ? ledger::Sample() : first[-1],
          {first, timeline.end()},
          static_cast<double>(duration)};
}

// An upper bound at about 99%: the gain that the samples show, three errors, and what could have
// been allocated without a single sample.
uint64_t missable_rate(const AfterWarmUp& late, uint64_t sample_bytes) {
  constexpr double kErrors = 3;
  constexpr double kUnsampledDistances = 5;
  ledger::Sample top = late.start;
  for (const ledger::Sample& sample : late.samples) {
    if (sample.outstanding.bytes > top.outstanding.bytes) top = sample;
  }
  const double bytes = static_cast<double>(top.outstanding.bytes - late.start.outstanding.bytes) +
                       kErrors * std::sqrt(variance_of(top.error) + variance_of(late.start.error)) +
                       kUnsampledDistances * static_cast<double>(sample_bytes);
  return whole_number(bytes / late.duration_us * 1e6);
}

// The mean distance between the samples of a timeline; 0 for an exact one.
uint64_t sample_bytes_in(const ledger::Process& process, uint32_t heap, double allocated_variance) {
  const std::optional<uint64_t> since = exact_since_us(process);
  const bool is_exact_after_warm_up =
      since && (process.moments.empty() || *since <= process.moments.back().time_us / 4);
  const bool is_sampled = process.heaps[heap].coverage == wire::Coverage::kSampled;
  if (!is_sampled || (is_exact_after_warm_up && allocated_variance == 0)) return 0;
  return sample_bytes_of(process);
}

}  // namespace

std::string_view trend_name(Trend trend) {
  constexpr std::array<std::string_view, 4> kNames = {"unknown", "steady", "one_off", "growing"};
  return kNames[static_cast<size_t>(trend)];
}

uint64_t watched_us(std::span<const ledger::Moment> moments) {
  // Even an idle process has reported by then. A later first moment means a late collector.
  constexpr uint64_t kLatestFirstMomentUs = 1'000'000;
  if (moments.empty()) return 0;
  const uint64_t first = moments.front().time_us;
  return moments.back().time_us - (first > kLatestFirstMomentUs ? first : 0);
}

bool has_too_few_moments(const ledger::Process& process) {
  const std::vector<ledger::Moment>& moments = process.moments;
  constexpr size_t kEnoughMoments = 8;
  constexpr uint64_t kBlocksOfARise = 5;
  if (moments.empty() || moments.size() >= kEnoughMoments) return false;
  const bool starts_at_zero = watched_us(moments) == moments.back().time_us;
  for (size_t i = starts_at_zero ? 0 : 1; i < moments.size(); ++i) {
    const uint64_t silence_us = moments[i].time_us - (i == 0 ? 0 : moments[i - 1].time_us);
    if (silence_us < std::max<uint64_t>(200'000, watched_us(moments) / 4)) continue;
    for (const ledger::Heap& heap : process.heaps) {
      if (i >= heap.timeline.size()) continue;
      const uint64_t blocks_before = i == 0 ? 0 : heap.timeline[i - 1].outstanding.blocks;
      if (heap.timeline[i].outstanding.blocks >= blocks_before + kBlocksOfARise) return true;
    }
  }
  return false;
}

Growth find_growth(std::span<const ledger::Sample> timeline, const ledger::Process& process,
                   uint32_t heap, const wire::Amount& allocated, double allocated_variance) {
  const uint64_t sample_bytes = sample_bytes_in(process, heap, allocated_variance);
  const std::vector<ledger::Moment>& moments = process.moments;
  const auto bytes = [](const ledger::Sample& sample) { return sample.outstanding.bytes; };
  const size_t top = std::ranges::max_element(timeline, {}, bytes) - timeline.begin();
  const ledger::Sample highest =
      timeline.empty() || bytes(timeline[top]) == 0 ? ledger::Sample() : timeline[top];
  if (watched_us(moments) < kShortestRunUs || (sample_bytes == 0 && has_too_few_moments(process))) {
    return {.peak = highest.outstanding};
  }

  Growth growth = {.peak = highest.outstanding};
  if (sample_bytes != 0) {
    growth.missable_bytes_per_second =
        missable_rate(after_warm_up(timeline, moments), sample_bytes);
  }
  const auto heap_at = [&](size_t moment) {
    return process.heaps[heap].timeline[moment].outstanding.bytes;
  };
  const Rise rise = static_cast<double>(bytes(highest)) < kLeastRiseBytes
                        ? Rise()
                        : rise_of(timeline, process, heap_at, sample_bytes);
  if (rise.kind != Rise::Kind::kNone) growth.gained_bytes = whole_number(rise.gained_bytes);
  switch (rise.kind) {
    case Rise::Kind::kGrowth:
      growth.trend = Trend::kGrowing;
      growth.bytes_per_second = whole_number(rise.bytes_per_second);
      break;
    case Rise::Kind::kTooShort:
      growth.doubt = Doubt::kLateRise;
      // Twice what is missing, because the run that it is measured against gets longer too.
      growth.missing_us = whole_number(std::max(2 * rise.missing_seconds, 0.1) * 1e6);
      break;
    case Rise::Kind::kTooFewSamples:
      growth.doubt = Doubt::kFewSamples;
      break;
    case Rise::Kind::kNone:
      if (sample_bytes != 0 &&
          highest.error >= kLargestErrorShare * static_cast<double>(bytes(highest))) {
        break;
      }
      growth.trend = bytes(highest) != 0 && is_one_off(timeline, top, moments, allocated)
                         ? Trend::kOneOff
                         : Trend::kSteady;
  }
  return growth;
}

Growth find_resident_growth(std::span<const ledger::Sample> timeline,
                            const ledger::Process& process) {
  if (timeline.empty() || watched_us(process.moments) < kShortestRunUs) return {};
  const bool is_sampled = process.heaps[wire::kMallocHeap].coverage == wire::Coverage::kSampled;
  const auto resident_at = [&](size_t moment) { return process.moments[moment].resident_bytes; };
  const Rise rise =
      rise_of(timeline, process, resident_at, is_sampled ? sample_bytes_of(process) : 0);
  if (rise.kind != Rise::Kind::kGrowth) return {};
  return {.trend = Trend::kGrowing,
          .bytes_per_second = whole_number(rise.bytes_per_second),
          .gained_bytes = whole_number(rise.gained_bytes)};
}

}  // namespace heapledger::analysis
