// Everything that a thread needs on the fast path. When its thread has ended, it is handed to a new
// one, counters and all, so short threads cost no memory and nothing is ever merged.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "interposer/accounts/counters.h"
#include "interposer/accounts/outstanding.h"
#include "interposer/blocks/mimalloc.h"
#include "interposer/blocks/quarantine.h"
#include "interposer/blocks/spare_blocks.h"
#include "interposer/python/mixed_stack.h"
#include "interposer/stack/known_stacks.h"
#include "interposer/stack/unwinder.h"

namespace heapledger {

// What is known of the running thread itself, and does not pass on to the next.
struct ThreadFacts {
  Range stack;  // As far as it is known, and no more.
  void* (*start_routine)(void*) = nullptr;
  size_t start_stack_bytes = 0;
  bool has_own_stack = false;  // The program provided it.
  bool starts_detached = false;

  // The alternate signal stack that the program has set, and the block that it lay in then.
  Range programs_signal_stack;
  uintptr_t signal_stack_block = 0;

  // scan/inner_fibers.h
  Range inner_fibers;
  uintptr_t suspended_at = 0;

  // scan/timeouts.h
  uint64_t processor_ns = 0;
  uint64_t idle_since_us = 0;
  uint64_t deadline_us = 0;
  timespec time_left{};

  // The last fault that a handler of the program's was given. `context` is null once it is over.
  struct Fault {
    siginfo_t info{};
    arch::Frame frame;
    const ucontext_t* context = nullptr;
  } fault;
};

struct Thread {
  static constexpr uint64_t kNoEpoch = UINT64_MAX;
  static constexpr int kStarting = -1;

  std::atomic<uint64_t> epoch = kNoEpoch;
  // Set while the interposer runs on this thread. Calls that arrive meanwhile, from a signal
  // handler or from the program's allocator, are not tracked.
  std::atomic<bool> is_busy = false;
  // It was busy when it was asked to stop, so its next call waits outside for the next request.
  std::atomic<bool> owes_stop = false;
  uint32_t origin = 0;  // The stack that created the thread.
  bool last_site_was_new = false;
  uint32_t leak_exemptions = 0;  // While not 0, the program says that its new blocks are no leaks.
  size_t ordinary_size_limit = 0;  // Blocks of this size or more take the slow path.
  mimalloc::Heap heap;
  SiteCounters counters;
  Outstanding outstanding;
  Quarantine quarantine;
  KnownStacks known_stacks;
  python::MixedStack* mixed_stack = nullptr;  // Made when Python first shows on its stack.
  SiteCounters variances{SiteCounters::Of::kVariances};

  Thread* next = nullptr;
  Thread* next_ended = nullptr;
  uint32_t generation = 0;  // Of the process that it belongs to.
  std::atomic<int> tid = kStarting;
  std::atomic<bool> is_ending = false;
  int abandoned_by = 0;                   // The thread for which `replace` has set it aside.
  std::atomic<uint32_t> is_borrowed = 0;  // threads/borrowing.h
  bool has_missed_calls = false;          // Some came while it was busy, and were not tracked.
  Range signal_stack;
  void* start_argument = nullptr;  // Until the thread runs.
  ThreadFacts facts;

  // Last, since an idle thread touches little of them.
  Unwinder unwinder;
  SpareBlocks spare_blocks;
};

namespace threads {

// One whose thread has ended, or a new one; null when out of memory. It is kStarting.
Thread* claim();
// Makes it the calling thread's.
void attach(Thread& thread);
// Gives the calling thread our alternate signal stack, unless it has one.
void provide_signal_stack(Thread& thread);
// Puts another in the place of the calling thread's, which a signal has left in mid-change.
void replace(Thread& abandoned);
// Lets claim() have it, once its thread is gone.
void mark_ending(Thread& thread);
// For one that will not be attached after all.
void give_back(Thread& thread);

Thread* first();

// What the program holds in the malloc heap, inherited blocks included.
uint64_t bytes_in_use();
// The most that it has held there, of its own.
wire::Amount peak();

// Whether no block that a scan would judge is this process's own, as far as that is quickly known.
bool child_holds_nothing();

// The stacks that libc has made for threads, running or not. Each ends at its control block.
void for_each_stack(FunctionRef<void(Range)> visit);

// Call when a thread has been joined or detached. Its result is of no use once it has ended.
void give_up_result(pthread_t thread);
bool result_is_awaited(uintptr_t control_block);

// In a forked child, where the other threads are gone. Returns whether one of them was busy.
bool forget_all();

}  // namespace threads
}  // namespace heapledger
