// Sample mode: which calls are tracked, and how many blocks a tracked one stands for.
//
// Every byte that a thread asks for, and one more for each call, is chosen with a chance of one in
// --sample-bytes, and a block is tracked if any of its bytes is. Dividing a block's amounts by that
// chance makes the sums unbiased. It is all integer arithmetic, because the floating-point modes
// and flags are the program's.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "collector/wire/records.h"
#include "interposer/process/thread_local.h"

namespace heapledger {

// What a block adds to its site's counters.
enum class Counting : uint8_t {
  kExact,
  kNothing,      // Not sampled, so no block of ours has this.
  kRoundedDown,  // This and the next: sampled, and so it stands for several.
  kRoundedUp,
};

}  // namespace heapledger

namespace heapledger::sampling {

enum class State : uint8_t {
  kOff,
  kOn,
  // On, and the program's allocator never comes back to us, so an entry point can jump to it.
  kDirect,
};

// Not atomic, which would cost every call an instruction. A stale value is as good as a new one.
inline constinit State state = State::kOff;
inline constinit std::atomic<bool> has_ever_been_on = false;

// Once, at start-up.
void prepare();
void turn_on(State on);
inline void turn_off() { state = State::kOff; }

inline bool is_on() { return state != State::kOff; }
inline bool is_direct() { return state == State::kDirect; }
// From then on the program holds blocks that we know nothing of.
inline bool has_run() { return has_ever_been_on.load(std::memory_order_relaxed); }

// True if the block is not sampled. Otherwise nothing has changed, and takes() decides.
inline bool skips(size_t size) {
  const uint64_t left = tls.bytes_before_sample;
  if (size >= left) [[unlikely]] {
    return false;
  }
  tls.bytes_before_sample = left + ~size;
  return true;
}

bool takes(size_t size);

struct Weight {
  wire::Amount amount;
  uint64_t variance = 0;  // The variance of amount.bytes, over --sample-bytes.
};

// For a block that has been taken. Its count is rounded at random, and the tag remembers which way.
Counting rounding_for(size_t size);
Weight weight_of(size_t size, Counting counting);
// From a sum of the weights' variances.
uint64_t standard_error(uint64_t scaled_variance);

// The calling thread's next random word.
uint64_t random();
// In a forked child, which would otherwise sample just what its parent does.
void forget_sequence();

}  // namespace heapledger::sampling
