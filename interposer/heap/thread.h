// Everything that a thread needs on the fast path. When its thread has ended, it is handed to a new
// one, counters and all, so short threads cost no memory and nothing is ever merged.
#pragma once

#include <atomic>
#include <cstdint>

#include "interposer/heap/counters.h"
#include "interposer/heap/level.h"
#include "interposer/heap/mimalloc.h"
#include "interposer/heap/quarantine.h"
#include "interposer/heap/spare_blocks.h"
#include "interposer/stack/known_stacks.h"
#include "interposer/stack/unwinder.h"

namespace heapledger {

struct Thread {
  static constexpr uint64_t kNoEpoch = UINT64_MAX;
  static constexpr int kStarting = -1;

  uint64_t epoch = kNoEpoch;
  // Set while the interposer runs on this thread. Calls that arrive meanwhile, from a signal
  // handler or from the program's allocator, are not tracked.
  std::atomic<bool> is_busy = false;
  uint32_t origin = 0;  // The stack that created the thread.
  bool last_site_was_new = false;
  mimalloc::Heap heap;
  SiteCounters counters;
  Level level;
  Quarantine quarantine;
  KnownStacks known_stacks;
  SpareBlocks spare_blocks;
  Unwinder unwinder;
  SiteCounters spreads;  // Of sampled blocks (heap/sampling.h), in place of their bytes.

  Thread* next = nullptr;
  uint32_t generation = 0;  // Of the process that it belongs to.
  std::atomic<int> tid = kStarting;
  std::atomic<bool> is_ending = false;
  Range stack;  // As far as it is known, and no more.
  Range signal_stack;
  void* (*start_routine)(void*) = nullptr;
  void* start_argument = nullptr;  // Until the thread runs.
  size_t start_stack_bytes = 0;
  bool has_own_stack = false;  // The program provided it.
};

namespace threads {

// One whose thread has ended, or a new one; null when out of memory. It is kStarting.
Thread* claim();
// Makes it the calling thread's.
void attach(Thread& thread);
// For one that will not be attached after all.
void give_back(Thread& thread);

Thread* first();

// What the program holds in the malloc heap, inherited blocks included.
uint64_t bytes_in_use();

// The stacks that libc has made for threads, running or not. Each ends at its control block.
void for_each_stack(FunctionRef<void(Range)> visit);

// In a forked child, where the other threads are gone. Returns whether one of them was busy.
bool forget_all();

}  // namespace threads
}  // namespace heapledger
