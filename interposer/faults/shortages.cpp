#include "interposer/faults/shortages.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "interposer/process/events.h"
#include "interposer/process/process.h"

namespace heapledger::shortages {
namespace {

// It must not need memory itself.
constinit std::array<wire::Shortage, wire::kMostShortages> all HEAPLEDGER_GUARDED_BY(records_lock);
constinit std::atomic<uint32_t> used = 0;
constinit uint32_t moments HEAPLEDGER_GUARDED_BY(records_lock) = 0;
constinit uint64_t last_moment_us HEAPLEDGER_GUARDED_BY(records_lock) = 0;

// The last failure is often the fatal one, but a program may fail for days.
HEAPLEDGER_REQUIRES(records_lock) bool takes_moment(bool is_new) {
  constexpr uint32_t kFreeMoments = 32;
  constexpr uint64_t kShareOfRun = 32;
  const uint64_t now = elapsed_us();
  const uint64_t least_gap_us = std::max(now / kShareOfRun, 100 * kMillisecond);
  if (!is_new && moments >= kFreeMoments && now - last_moment_us < least_gap_us) return false;
  ++moments;
  last_moment_us = now;
  return true;
}

// Returns the entry's number if this failure is to be its example, or 0.
uint32_t count_failure(const wire::Site& request) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked) return 0;
  // The last entry takes all further places.
  auto* found = std::find_if(all.begin(), all.end() - 1, [&](const wire::Shortage& known) {
    return known.count == 0 ||
           (known.request.stack == request.stack && known.request.heap == request.heap);
  });
  const bool is_new = found->count++ == 0;
  if (is_new) {
    found->request = request;
    ++used;
  }
  return takes_moment(is_new) ? static_cast<uint32_t>(found - all.begin()) + 1 : 0;
}

}  // namespace

void add(const wire::Site& request, uint64_t bytes) {
  const uint32_t number = count_failure(request);
  if (number == 0) return;
  const uint64_t time_us = events::memory_ran_out();
  if (const Locked locked(wiped_at_fork().records_lock); locked) {
    wire::Shortage& shortage = all[number - 1];
    shortage = {number, shortage.count, time_us, bytes, request};
  }
  events::shortage_stored();
}

uint32_t count() { return used; }

std::optional<wire::Shortage> get(uint32_t number) {
  const Locked locked(wiped_at_fork().records_lock);
  // One without a time is still being described.
  if (!locked || all[number - 1].time_us == 0) return std::nullopt;
  return all[number - 1];
}

HEAPLEDGER_RUNS_ALONE void forget_all() {
  if (used.exchange(0) == 0) return;
  all = {};
  moments = 0;
  last_moment_us = 0;
}

}  // namespace heapledger::shortages
