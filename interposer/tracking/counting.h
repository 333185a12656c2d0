// Entering a block in a thread's counters, and taking it out.
#pragma once

#include "interposer/blocks/block.h"
#include "interposer/blocks/block_table.h"
#include "interposer/process/events.h"
#include "interposer/threads/thread.h"

namespace heapledger::tracking {

[[gnu::always_inline]] inline void enter(Thread& thread, uint32_t site, wire::Amount amount) {
  const uint64_t blocks = thread.counters.add(site, amount);
  thread.outstanding.rise(amount);
  if (blocks % 1024 == 0) [[unlikely]] {
    events::time_passed();
  }
}

[[gnu::always_inline]] inline void take_out(Thread& thread, uint32_t site, wire::Amount amount) {
  thread.outstanding.prepare_to_fall(amount.bytes);
  if (thread.counters.remove(site, amount)) [[likely]] {
    thread.outstanding.fall(amount);
  } else {
    Outstanding::fall_uncounted(amount.bytes);
  }
}

// The same without any call, which spares the caller its registers. False if it did nothing.
[[gnu::always_inline]] inline bool try_take_out(Thread& thread, uint32_t site,
                                                wire::Amount amount) {
  if (!thread.outstanding.is_ready_to_fall(amount.bytes) ||
      !thread.counters.try_remove(site, amount)) [[unlikely]] {
    return false;
  }
  thread.outstanding.fall(amount);
  return true;
}

void list_as_large(const Block& block);
void count_sample(Thread& thread, Tag tag, size_t size);
void count_release_of_sample(Thread& thread, Tag tag, size_t size);

[[gnu::always_inline]] inline void count_allocation(Thread& thread, Tag tag, size_t size) {
  if (tag.counting() != Counting::kExact) [[unlikely]] {
    return count_sample(thread, tag, size);
  }
  enter(thread, tag.site(), {size, 1});
}

// A block of the program's allocator from about this size on may have a mapping of its own, or be a
// pool's chunk with few pages in use. So it is listed, and its pages are counted.
inline constexpr size_t kLargeBytes = size_t{127} << 10;
inline bool is_large(const Block& block) {
  return block.size >= kLargeBytes && block.tag.source() == Source::kProgram;
}

// Also for a block that may be large.
inline void count_any_allocation(Thread& thread, const Block& block) {
  count_allocation(thread, block.tag, block.size);
  if (is_large(block)) [[unlikely]] {
    list_as_large(block);
  }
}

[[gnu::always_inline]] inline void count_release(Thread& thread, Tag tag, size_t size) {
  if (tag.counting() != Counting::kExact) [[unlikely]] {
    return count_release_of_sample(thread, tag, size);
  }
  take_out(thread, tag.site(), {size, 1});
}

// Before the block is released: another thread may get its address at once.
[[gnu::always_inline]] inline void count_any_release(Thread& thread, const Block& block) {
  if (is_large(block)) [[unlikely]] {
    block_table::take(wire::kMallocHeap, block.user);
  }
  count_release(thread, block.tag, block.size);
}

void undo_release(Thread& thread, const Block& block);

// Of the blocks that count exactly, and the sampled ones that mimalloc holds.
uint64_t bytes_in_use_without_estimates();

}  // namespace heapledger::tracking
