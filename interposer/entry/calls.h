// What all allocation functions have in common. Each takes `caller` from arch::caller(), in the
// function that the program called, or in one that it jumps to.
#pragma once

#include <cstddef>

#include "interposer/accounts/sampling.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/tracking/allocate.h"
#include "interposer/tracking/release.h"

namespace heapledger::calls {

using tracking::Request;

void* try_sample(Request request, const arch::Frame& caller);

// Null if the call must go to the function that the program would have called.
[[gnu::always_inline]] inline void* try_allocate(const Request& request,
                                                 const arch::Frame& caller) {
  if (sampling::is_on()) [[unlikely]] {
    return try_sample(request, arch::Frame(caller));
  }
  ReentrancyGuard entered;
  return entered ? tracking::allocate(entered.thread(), request, caller) : nullptr;
}

// False if the call must go to the function that the program would have called.
[[gnu::always_inline]] inline bool try_release(void* pointer, Release how,
                                               const arch::Frame& caller) {
  if (pointer == nullptr) return true;
  ReentrancyGuard entered;
  return entered ? tracking::release(entered.thread(), address_of(pointer), how, caller)
                 : tracking::release_unchecked(address_of(pointer));
}

// These turn to the program's allocator themselves.
void* allocate(const Request& request, const arch::Frame& caller);
void* allocate_untracked(const Request& request);
void release(void* pointer, Release how, const arch::Frame& caller);
void* resize(void* pointer, const Request& request, const arch::Frame& caller);
size_t usable_size(void* pointer);

// Rounds up to what a Request needs; 0 if nothing is that large.
size_t valid_alignment(size_t alignment);

}  // namespace heapledger::calls
