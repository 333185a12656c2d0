// Entering a block in a thread's counters, and taking it out.
#pragma once

#include "interposer/heap/block.h"
#include "interposer/heap/thread.h"
#include "interposer/process/events.h"

namespace heapledger::tracking {

[[gnu::always_inline]] inline void count_allocation(Thread& thread, uint32_t site, size_t size) {
  const uint64_t blocks = thread.counters.add(site, {size, 1});
  thread.level.rise(size);
  if (blocks % 1024 == 0) [[unlikely]] {
    events::time_passed();
  }
}

// Before the block is released: another thread may get its address at once.
[[gnu::always_inline]] inline void count_release(Thread& thread, const Block& block) {
  thread.level.prepare_to_fall(block.size);
  if (thread.counters.remove(block.tag.site(), {block.size, 1})) [[likely]] {
    thread.level.fall(block.size);
  } else {
    Level::fall_uncounted(block.size);
  }
}

inline void undo_release(Thread& thread, const Block& block) {
  if (thread.counters.remove(block.tag.site(), {0 - block.size, 0 - uint64_t{1}})) {
    thread.level.rise(block.size);
  } else {
    Level::fall_uncounted(0 - block.size);
  }
}

}  // namespace heapledger::tracking
