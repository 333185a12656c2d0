// The interposer's own memory. It is zeroed, taken without a lock, and never unmapped, so a thread
// that races with a table's growth reads zeros rather than faulting.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger::arena {

// Aligned to a cache line, or to a page if it is at least that large. Null when out of memory.
void* allocate(size_t bytes);

template <class T>
T* allocate_array(size_t count) {
  return static_cast<T*>(allocate(count * sizeof(T)));
}

// The array that `slot` points to, which any thread may be the first to need.
template <class T>
T* ensure(std::atomic<T*>& slot, size_t count) {
  T* present = slot;
  if (present != nullptr) return present;
  T* fresh = allocate_array<T>(count);
  return fresh == nullptr || slot.compare_exchange_strong(present, fresh) ? fresh : present;
}

// The copy ends with a zero byte, beyond the view. Empty when out of memory.
std::string_view copy(std::string_view text);

// Makes a part of an allocation resident before its first use. That is cheaper than a fault for
// each page, and far cheaper than the two faults of a page that is read and then written.
void populate(void* start, size_t bytes);

// Gives back the whole pages of an allocation, which read as zeros afterwards.
void discard(void* start, size_t bytes);

void for_each_mapping(FunctionRef<void(Range)> visit);

// The one exception, for platform/lasting.h. It also takes the ranges given to unmap_with_all.
// `forget` comes first, so that a child that is forked meanwhile finds no pointer to them.
void unmap_all(FunctionRef<void()> forget);
void unmap_with_all(Range range);

}  // namespace heapledger::arena
