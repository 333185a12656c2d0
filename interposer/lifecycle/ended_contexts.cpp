#include "interposer/lifecycle/ended_contexts.h"

#include "interposer/blocks/driver_blocks.h"
#include "interposer/threads/thread.h"
#include "interposer/transport/stream.h"

namespace heapledger::ended_contexts {

void settle(SiteCounters& counters) {
  if (driver_blocks::orphans_since_us() == 0) return;
  bool has_memory = false;
  driver_blocks::for_each(
      [&](const driver_blocks::Block& block) { has_memory |= block.is_orphan && block.size != 0; });
  if (has_memory) stream::mark_moment(wire::kContextEndedMark);
  driver_blocks::drop_orphans(counters);
}

void settle_if_long_ago() {
  constexpr uint64_t kLongestShutdown = 10 * kSecond;
  const uint64_t since_us = driver_blocks::orphans_since_us();
  if (since_us == 0 || clock_us() < since_us + kLongestShutdown) return;
  // Only the sums of the threads' counters mean anything, so a spare one's will do.
  if (Thread* spare = threads::claim()) {
    settle(spare->counters);
    threads::give_back(*spare);
  }
}

}  // namespace heapledger::ended_contexts
