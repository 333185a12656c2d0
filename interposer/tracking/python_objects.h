// Counting the blocks of the heap pymalloc: each in a cell (blocks/small_blocks.h), or in sample
// mode the few that are taken in the block table.
#pragma once

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/small_blocks.h"
#include "interposer/process/events.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/table_blocks.h"

namespace heapledger::python_objects {

// From 3.12 on there may be several GILs.
inline heaps::Writers writers() {
  return python::interpreter.layout.minor < 12 ||
                 !process.has_threads.load(std::memory_order_relaxed)
             ? heaps::Writers::kOneAtATime
             : heaps::Writers::kAny;
}

[[gnu::always_inline]] inline void release_cell(Thread& thread, small_blocks::Cell& cell) {
  const uint32_t heap = python::interpreter.heap;
  const wire::Amount amount = {cell.size(), 1};
  heaps::prepare_to_fall(heap);
  if (thread.counters.remove(cell.site(), amount)) heaps::fall(heap, amount, writers());
  cell.release();
}

// After the allocator has made the block, which has 1 to small_blocks::kLargest bytes.
[[gnu::always_inline]] inline void allocated(Thread& thread, uintptr_t address, size_t size,
                                             const arch::Frame& caller) {
  const uint32_t heap = python::interpreter.heap;
  if (sampling::is_on()) [[unlikely]] {
    return table_blocks::allocated(thread, heap, {address, address + size}, arch::Frame(caller));
  }
  small_blocks::Cell* cell = small_blocks::cell(address);
  if (cell == nullptr) [[unlikely]] {
    cell = small_blocks::make_cell(address);
  }
  __builtin_prefetch(cell, 1);
  const uint32_t site = sites::at_object(thread, caller, {wire::Entry::kPool, heap}).number();
  if (cell == nullptr || site - 1 >= small_blocks::Cell::kMostSites) [[unlikely]] {
    return heaps::lower_coverage(heap, wire::Coverage::kPartial);
  }
  cell->set(site, size);
  const uint64_t blocks = thread.counters.add(site, {size, 1});
  if (blocks != SiteCounters::kNotCounted) heaps::rise(heap, {size, 1}, writers());
  if (blocks % 1024 == 0) [[unlikely]] {
    events::time_passed();
  }
}

// Without a ReentrancyGuard. False for nearly all that freed() would ignore.
[[gnu::always_inline]] inline bool may_be_known(uintptr_t address) {
  return small_blocks::has_any_cell.load(std::memory_order_relaxed) ||
         block_table::may_hold(address);
}

// Returns whether the block was known.
[[gnu::always_inline]] inline bool freed(Thread& thread, uintptr_t address) {
  small_blocks::Cell* cell = small_blocks::cell(address);
  if (cell != nullptr && cell->is_live()) [[likely]] {
    release_cell(thread, *cell);
    return true;
  }
  return block_table::may_hold(address) &&
         table_blocks::freed(thread, python::interpreter.heap, address);
}

}  // namespace heapledger::python_objects
