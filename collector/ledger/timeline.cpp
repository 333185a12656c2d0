#include "collector/ledger/timeline.h"

#include <algorithm>
#include <numeric>

namespace heapledger::ledger {
namespace {

// A quarter more than can be visible, which keeps the search for hidden samples rare.
constexpr size_t room_for_samples(size_t moments) { return moments + moments / 4; }

}  // namespace

void Timeline::add_tick(const Moment& moment) {
  settled_ = false;
  const bool is_peak =
      moments_.empty() || moment.outstanding.bytes > moments_[peak_].outstanding.bytes;
  if (is_peak) peak_ = moments_.size();
  if (!moments_.empty() && may_drop(moments_.size() - 1, moment.time_us)) {
    moments_.back() = moment;
  } else {
    moments_.push_back(moment);
    serials_.push_back(serials_.empty() ? 0 : serials_.back() + 1);
  }
  if (is_peak) peak_ = moments_.size() - 1;
  if (moments_.size() > max_moments_) thin();
}

bool Timeline::may_drop(size_t index, uint64_t next_time_us) const {
  return period_us_ != 0 && index != peak_ &&
         moments_[index].time_us / period_us_ == next_time_us / period_us_;
}

void Timeline::thin() {
  // Leaving room for a quarter more keeps this rare.
  const size_t most_periods = max_moments_ * 3 / 4;
  const uint64_t duration_us = moments_.back().time_us - moments_.front().time_us;
  period_us_ = std::max<uint64_t>(period_us_, 1);
  while (duration_us / period_us_ >= most_periods) period_us_ *= 2;

  size_t kept = 0;
  size_t kept_peak = 0;
  for (size_t i = 0; i < moments_.size(); ++i) {
    if (i + 1 < moments_.size() && may_drop(i, moments_[i + 1].time_us)) continue;
    if (i == peak_) kept_peak = kept;
    moments_[kept] = moments_[i];
    serials_[kept++] = serials_[i];
  }
  peak_ = kept_peak;
  moments_.resize(kept);
  serials_.resize(kept);
}

void Timeline::sample(Site& site) const {
  std::vector<Sample>& samples = site.timeline;
  if (!samples.empty() && samples.back().moment == serials_.back()) samples.pop_back();
  const size_t room = room_for_samples(max_moments_);
  if (samples.size() == samples.capacity()) {
    drop_hidden_samples(samples, /*to_indices=*/false);
    samples.reserve(std::min(2 * samples.size(), room));
  }
  if (site.outstanding != (samples.empty() ? Amount{} : samples.back().outstanding)) {
    samples.push_back({serials_.back(), site.outstanding_error, site.outstanding});
  }
}

// Leaves at most one sample for each moment, and none that repeats the one before.
void Timeline::drop_hidden_samples(std::vector<Sample>& samples, bool to_indices) const {
  size_t kept = 0;
  auto serial = serials_.begin();
  for (const Sample sample : samples) {
    serial = std::lower_bound(serial, serials_.end() - 1, sample.moment);
    const uint32_t moment = to_indices ? static_cast<uint32_t>(serial - serials_.begin()) : *serial;
    if (kept != 0 && samples[kept - 1].moment == moment) --kept;
    if (sample.outstanding != (kept == 0 ? Amount{} : samples[kept - 1].outstanding)) {
      samples[kept++] = {moment, sample.error, sample.outstanding};
    }
  }
  samples.resize(kept);
}

void Timeline::settle(Process& process) {
  if (settled_) return;
  settled_ = true;
  process.moments = moments_;
  if (serials_.back() == serials_.size() - 1) return;
  for (Site& site : process.sites) drop_hidden_samples(site.timeline, /*to_indices=*/true);
  std::iota(serials_.begin(), serials_.end(), 0);
}

void Timeline::coarsen(Process& process) {
  max_moments_ = kCoarseMoments;
  settled_ = false;
  thin();
  for (Site& site : process.sites) {
    if (bytes_for_detail(site) == 0) continue;
    drop_hidden_samples(site.timeline, /*to_indices=*/false);
    site.timeline.shrink_to_fit();
  }
}

size_t Timeline::bytes_for_detail(const Site& site) {
  constexpr size_t kCoarseRoom = room_for_samples(kCoarseMoments);
  return (std::max(site.timeline.capacity(), kCoarseRoom) - kCoarseRoom) * sizeof(Sample);
}

}  // namespace heapledger::ledger
