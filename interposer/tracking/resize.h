// realloc: the old block is counted as freed, and the new one belongs to the realloc's site.
#pragma once

#include "interposer/tracking/allocate.h"

namespace heapledger::tracking {

struct Resized {
  enum class Outcome : uint8_t {
    kDone,
    kNoMemory,   // The old block is unchanged.
    kUntracked,  // The pointer is for the program's allocator.
  };
  Outcome outcome = Outcome::kNoMemory;
  void* block = nullptr;
};

// With request.zeroed, the part beyond the old size is zeroed.
Resized resize(Thread& thread, uintptr_t pointer, const Request& request,
               const arch::Frame& caller);

// Moves a block of the program's allocator that has request.size bytes into a tracked one. Returns
// it as it is if that fails.
void* start_tracking(Thread& thread, void* untracked, size_t filled_bytes, const Request& request,
                     const arch::Frame& caller);

}  // namespace heapledger::tracking
