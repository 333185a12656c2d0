#include "collector/ledger/timeline.h"

#include <algorithm>
#include <limits>

namespace heapledger::ledger {
namespace {

constexpr double kIndispensable = std::numeric_limits<double>::infinity();

}  // namespace

void Timeline::add_tick(const Moment& moment, std::span<const Totals> totals) {
  append(moment, totals);
  if (kept_.size() > 2 && gap_without(kept_.size() - 2) < widest_gap_) kept_.erase(kept_.end() - 2);
  if (kept_.size() > max_moments_ + extra_moments()) thin();
}

bool Timeline::restore(const Moment& moment, std::span<const Totals> totals) {
  if (kept_.size() >= max_moments_ + wire::kMostHeaps + wire::kMostMarks) return false;
  append(moment, totals);
  return true;
}

void Timeline::append(const Moment& moment, std::span<const Totals> totals) {
  settled_ = false;
  const uint32_t serial = kept_.empty() ? 0 : kept_.back().serial + 1;
  uint64_t allocations = 0;
  for (const Totals& heap : totals) allocations += heap.allocated.blocks;
  kept_.push_back({moment, allocations, serial, false, {totals.begin(), totals.end()}});
  peaks_.resize(totals.size());
  for (size_t heap = 0; heap < totals.size(); ++heap) {
    const uint64_t bytes = heap == 0 ? moment.resident_bytes : totals[heap].outstanding.bytes;
    if (bytes > peaks_[heap].bytes) peaks_[heap] = {bytes, serial};
  }
}

uint32_t Timeline::mark() {
  ++marks_;
  kept_.back().is_marked = true;
  return kept_.back().serial;
}

size_t Timeline::extra_moments() const {
  constexpr size_t kUsualHeaps = 1 + wire::kStandardHeaps.size();  // With the placeholder.
  return marks_ + std::max(peaks_.size(), kUsualHeaps) - kUsualHeaps;
}

double Timeline::gap_without(size_t index) const {
  const Kept& kept = kept_[index];
  const auto is_here = [&](const Peak& peak) {
    return peak.bytes != 0 && peak.serial == kept.serial;
  };
  if (kept.is_marked || std::ranges::any_of(peaks_, is_here)) return kIndispensable;
  return wire::spacing(kept_[index - 1].progress(), kept_[index + 1].progress(),
                       kept_.front().progress(), kept_.back().progress());
}

void Timeline::thin() {
  // Leaving room for an eighth more keeps this rare.
  while (kept_.size() > max_moments_ * 7 / 8 + extra_moments()) {
    size_t narrowest = 0;
    widest_gap_ = kIndispensable;
    for (size_t index = 1; index + 1 < kept_.size(); ++index) {
      if (const double gap = gap_without(index); gap < widest_gap_) {
        widest_gap_ = gap;
        narrowest = index;
      }
    }
    kept_.erase(kept_.begin() + static_cast<ptrdiff_t>(narrowest));
  }
}

void Timeline::set_memory(const wire::Memory& memory) {
  settled_ = false;
  kept_.back().moment.memory = memory;
}

void Timeline::sample(Samples& samples, const Amount& amount, float error) const {
  // The last sample is hidden if no moment has been kept since it was taken.
  if (!samples.empty() && (kept_.size() == 1 || samples.back().moment > kept_.end()[-2].serial)) {
    samples.pop_back();
  }
  const Sample sample = {kept_.back().serial, error, amount};
  if (amount == samples.back().outstanding || samples.push_back_if_room(sample)) return;
  drop_hidden_samples(samples, /*to_indices=*/false);
  samples.push_back(sample);
}

size_t Timeline::index_of(uint32_t serial) const {
  return std::ranges::lower_bound(kept_, serial, {}, &Kept::serial) - kept_.begin();
}

// Leaves at most one sample for each moment, and none that repeats the one before.
void Timeline::drop_hidden_samples(Samples& packed, bool to_indices) const {
  if (packed.empty()) return;
  thread_local std::vector<Sample> samples;
  samples.clear();
  packed.append_to(samples);
  size_t count = 0;
  size_t index = index_of(samples[0].moment);
  for (const Sample sample : samples) {
    while (kept_[index].serial < sample.moment) ++index;
    const uint32_t moment = to_indices ? static_cast<uint32_t>(index) : kept_[index].serial;
    if (count != 0 && samples[count - 1].moment == moment) --count;
    if (sample.outstanding != (count == 0 ? Amount{} : samples[count - 1].outstanding)) {
      samples[count++] = {moment, sample.error, sample.outstanding};
    }
  }
  packed.assign(std::span(samples).first(count));
}

void Timeline::settle(Process& process) {
  if (settled_) return;
  settled_ = true;
  process.moments.clear();
  for (const Kept& kept : kept_) process.moments.push_back(kept.moment);
  for (size_t heap = 0; heap < process.heaps.size(); ++heap) {
    std::vector<Totals>& timeline = process.heaps[heap].timeline;
    timeline.clear();
    for (const Kept& kept : kept_) {
      timeline.push_back(heap < kept.totals.size() ? kept.totals[heap] : Totals{});
    }
  }
  if (kept_.back().serial == kept_.size() - 1) return;
  for (Site& site : process.sites) drop_hidden_samples(site.timeline, /*to_indices=*/true);
  for (Residence& residence : process.residences) {
    drop_hidden_samples(residence.timeline, /*to_indices=*/true);
  }
  for (Mark& mark : process.marks) mark.moment = static_cast<uint32_t>(index_of(mark.moment));
  for (Peak& peak : peaks_) peak.serial = static_cast<uint32_t>(index_of(peak.serial));
  for (uint32_t index = 0; index < kept_.size(); ++index) kept_[index].serial = index;
}

void Timeline::coarsen(Process& process) {
  max_moments_ = kCoarseMoments;
  settled_ = false;
  thin();
  for (Site& site : process.sites) drop_hidden_samples(site.timeline, /*to_indices=*/false);
}

size_t Timeline::bytes_for_detail(const Site& site) const {
  constexpr size_t kCoarseBytes = 4 * kCoarseMoments;
  return max_moments_ == kCoarseMoments
             ? 0
             : std::max(site.timeline.allocated_bytes(), kCoarseBytes) - kCoarseBytes;
}

}  // namespace heapledger::ledger
