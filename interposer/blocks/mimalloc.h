// The distribution's mimalloc, mapped privately (elf/private_library.h). It reads no variables,
// prints nothing, leaves errno alone and registers nothing with libc.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "interposer/platform/function_ref.h"

namespace heapledger::mimalloc {

// What one thread allocates from: a mi_heap_t, or from version 3.2 on a mi_theap_t.
struct ThreadHeap;

struct Functions {
  void* (*heap_malloc)(ThreadHeap*, size_t) = nullptr;
  void (*free)(void*) = nullptr;
  size_t (*usable_size)(const void*) = nullptr;
};

inline constinit Functions functions;
inline constinit std::atomic<bool> may_free = false;

// Once, if the options and the program allow it.
void load();

// One thread's way to allocate.
class Heap {
 public:
  // Null if the program's allocator must do instead.
  [[nodiscard]] ThreadHeap* get() const { return heap_; }

  // On its thread, before the first allocation and whenever the epoch has advanced.
  void refresh();
  // On its thread. Leaves the memory to other threads, and stays closed until reopen().
  void close();
  void reopen() { *this = {}; }
  // A heap takes a page for each size, so one of many threads gets none until it has made enough
  // blocks without. Call for each of those; true when it is time for refresh().
  bool earns_one() { return ++blocks_without_ == kBlocksToEarnOne; }
  // Gives the free memory of this heap back to the system, and of the others that `for_each_other`
  // passes to its argument. Returns whether any went.
  bool trim(FunctionRef<void(FunctionRef<void(Heap&)>)> for_each_other);

 private:
  static constexpr uint64_t kBlocksToEarnOne = 2048;

  uint64_t blocks_without_ = 0;
  ThreadHeap* heap_ = nullptr;
  ThreadHeap* own_ = nullptr;  // Also while it may not be used.
  uint32_t generation_ = 0;
  bool is_closed_ = false;
};

// A block that mimalloc has just returned still starts with its link to the next free one, which
// lies in the same page. If it does not, the next allocation would follow a wild pointer.
inline bool has_sane_link(uintptr_t raw) {
  constexpr uintptr_t kLargestPage = uintptr_t{32} << 20;
  const uintptr_t link = *reinterpret_cast<const uintptr_t*>(raw);
  return link == 0 || (link - raw + kLargestPage < 2 * kLargestPage && link % 16 == 0);
}

// gcc drops a call that only prefetches, unless it is inlined first.
[[gnu::always_inline]] inline void prefetch_next(uintptr_t raw) {
  __builtin_prefetch(*reinterpret_cast<const void* const*>(raw), 1);
}

// The program has written over free blocks, or may have. Every thread moves to a fresh heap, and
// the old lists are never walked again. Only so many suspicions are acted upon, since each strands
// some memory.
void abandon_heaps(bool damage_is_certain);

// New blocks come from the program's allocator from now on.
void stop_allocating();

// It is never called again, and its blocks are not reused. For when a thread has vanished inside
// it.
void stop_using();
inline bool can_free() { return may_free.load(std::memory_order_relaxed); }

}  // namespace heapledger::mimalloc
