// State of the whole process, valid before any constructor has run and never destroyed.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "collector/wire/options.h"
#include "interposer/platform/lock.h"

namespace heapledger {

// What a forked child must not inherit. It lies in a page that the kernel zeroes in the child,
// however the fork was made; lifecycle/fork.h has the policy.
struct WipedAtFork {
  // 0 until this process has been set up. A thread whose own copy differs takes the slow path on
  // its next call, so advancing it reaches every thread at no cost to the fast path.
  std::atomic<uint64_t> epoch = 0;
  std::atomic<int> pid = 0;
  std::atomic<bool> has_called_fork = false;

  // In the order in which they may be nested.
  alignas(64) Lock setup_lock;
  Lock timer_lock;
  Lock borrowing_lock;
  Lock damage_lock;
  Lock tables_lock;
  Lock stream_lock;
  Lock records_lock;
  Lock driver_lock;
  Lock mappings_lock;
  Lock notes_lock;

  // Nothing is taken under one of these.
  static constexpr size_t kBlockTableShards = 33;
  struct alignas(64) SpacedLock : Lock {};
  std::array<SpacedLock, kBlockTableShards> block_table_locks;
};
static_assert(sizeof(WipedAtFork) <= 4096);

struct ProcessState {
  WipedAtFork* wiped_at_fork;
  wire::Options options;
  std::atomic<wire::Mode> mode = wire::Mode::kFull;  // Now; the option is that at the start.
  uint64_t start_us = 0;                             // On the monotonic clock.
  // Counts the forks between the program's start and this process.
  uint32_t generation = 0;
  // Until then every alternate signal stack is ours, and so is known to be mapped and roomy.
  std::atomic<bool> program_has_signal_stacks = false;
  // Goroutines have no room for a signal's frame, so every handler must use the alternate stack.
  std::atomic<bool> has_goroutines = false;
  // Whether a second thread has ever come into the interposer.
  std::atomic<bool> has_threads = false;
};

inline constinit WipedAtFork first_wiped_at_fork;  // Until it has a page.
inline constinit ProcessState process = {.wiped_at_fork = &first_wiped_at_fork, .options = {}};

inline WipedAtFork& wiped_at_fork() { return *process.wiped_at_fork; }
inline const wire::Options& options() { return process.options; }

// Which lock guards a variable, and which a function's caller must hold. A forked child's set-up,
// where no other thread exists, needs none.
#define HEAPLEDGER_GUARDED_BY(lock) HEAPLEDGER_LOCK_FACT(guarded_by(wiped_at_fork().lock))
#define HEAPLEDGER_REQUIRES(lock) HEAPLEDGER_LOCK_FACT(requires_capability(wiped_at_fork().lock))
#define HEAPLEDGER_RUNS_ALONE HEAPLEDGER_LOCK_FACT(no_thread_safety_analysis)

// Moves it to its own page. Once, before any lock is taken.
void place_wiped_at_fork();

// Zeroes it by hand, for kernels that cannot.
void wipe_after_fork();

void advance_epoch();

// For a thread that a signal has taken out of the interposer for good. What the locks guard is
// whole after every store, as it must be for a forked child.
void abandon_own_locks();

// Whether this is the process that set the state up, rather than a child of vfork, which shares
// its memory and must change nothing, or a forked child that has not yet allocated.
bool owns_state();
bool is_vfork_child();

uint64_t elapsed_us();
uint64_t random_word();

}  // namespace heapledger
