// The interposer's only thread-local variable. It is initial-exec, so using it never allocates, and
// small, because it comes out of every thread's stack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interposer/platform/kernel.h"

namespace heapledger {

struct Thread;

struct ThreadLocal {
  Thread* thread = nullptr;
  Range signal_stack{};  // Ours, if we have given the thread one.
  long raw_call = -1;    // The number that libc's syscall() was last given, which it does not keep.
  uintptr_t pool_call_at = 0;  // This and the next: hooks::OutermostCall
  uintptr_t driver_call_at = 0;
  uint64_t bytes_before_sample = 0;
  uint64_t random_state = 0;
  uint32_t recording = 0;  // process/attachment.h
  bool has_drawn_sample = false;
  bool is_setting_up = false;
  // Set while the program's allocator runs for us. Whatever it calls in turn is its own business.
  bool in_program_allocator = false;
  bool maps_arena = false;  // hooks/python.cpp
  bool is_in_dlclose = false;
  bool maps_for_driver_block = false;  // Those bytes count in a heap of CUDA.
  alignas(16) std::array<std::byte, 64> mimalloc_storage{};
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadLocal tls;

}  // namespace heapledger
