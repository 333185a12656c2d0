#include "collector/session/limit_watch.h"

#include <algorithm>

namespace heapledger::session {

void SteadyRise::add(os::Clock::time_point time, uint64_t bytes) {
  constexpr int kReadingsInWindow = 30;
  for (size_t index = 0; index < kWindows.size(); ++index) {
    std::deque<Reading>& readings = readings_[index];
    const os::Clock::duration window = kWindows[index];
    if (readings.empty() || time - readings.back().time >= window / kReadingsInWindow)
      readings.push_back({time, bytes});
    readings.back().bytes = std::min(readings.back().bytes, bytes);
    while (time - readings.front().time > window) readings.pop_front();
  }
}

double SteadyRise::bytes_per_second() const {
  constexpr uint64_t kLeastStep = 1 << 20;  // The kernel charges cgroups in batches.
  double fastest = 0;
  for (const std::deque<Reading>& readings : readings_) {
    const auto third = static_cast<ptrdiff_t>(readings.size() / 3);
    if (third < 3) continue;
    const auto floor = [&](ptrdiff_t part) {
      const auto start = readings.end() - (3 - part) * third;
      return std::ranges::min_element(start, start + third, {}, &Reading::bytes)->bytes;
    };
    if (floor(1) < floor(0) + kLeastStep || floor(2) < floor(1) + kLeastStep) continue;
    const std::chrono::duration<double> length =
        readings.back().time - readings.end()[-1 - third].time;
    const uint64_t step = std::min(floor(1) - floor(0), floor(2) - floor(1));
    fastest = std::max(fastest, static_cast<double>(step) / length.count());
  }
  return fastest;
}

void LimitWatch::follow(os::Cgroup cgroup) {
  if (!cgroup && !kills_.empty()) return;
  *this = {};
  cgroup_ = std::move(cgroup);
  kills_.push_back({cgroup_.kills(), os::memory_kills()});
}

void LimitWatch::update(ledger::MemoryLimit& limit) {
  constexpr size_t kKillsKept = 3;
  const auto now = os::Clock::now();
  if (kills_.empty() || now < next_reading_) return;
  next_reading_ = now + std::chrono::milliseconds(400);
  const uint32_t reading = readings_++;
  if (reading % 4 == 3) kills_.push_back({cgroup_.kills(), os::memory_kills()});
  if (kills_.size() > kKillsKept) kills_.pop_front();
  if (limit.bytes == 0 && reading % 16 != 0) return;
  const std::optional<os::Cgroup::Limit> tightest = cgroup_.tightest_limit();
  seconds_left_.reset();
  if (!tightest) {
    // The cgroup of a process that was killed may be gone before its last bytes are read.
    if (cgroup_.kills()) limit = {};
    return;
  }
  if (tightest->bytes != limit.bytes) rise_ = {};
  limit = {tightest->bytes, tightest->used_bytes};
  rise_.add(now, limit.used_bytes);
  if (const double rate = rise_.bytes_per_second(); rate > 0)
    seconds_left_ =
        static_cast<uint64_t>(static_cast<double>(limit.bytes - limit.used_bytes) / rate);
}

uint64_t LimitWatch::spare_bytes() const {
  const std::optional<os::Cgroup::Limit> limit = cgroup_.tightest_limit();
  return std::min(os::available_memory_bytes(),
                  limit ? limit->bytes - limit->used_bytes : UINT64_MAX);
}

ledger::MemoryKill LimitWatch::was_killed() const {
  using enum ledger::MemoryKill;
  if (kills_.empty()) return kNo;
  const Kills& before = kills_.front();
  if (const std::optional<uint64_t> now = cgroup_.kills(); now && before.in_cgroup)
    return now > before.in_cgroup ? kYes : kNo;
  return before.on_host && os::memory_kills() > before.on_host ? kProbably : kNo;
}

}  // namespace heapledger::session
