// The stacks that a thread keeps coming back to, recognised without unwinding.
//
// A stack is stored as the words that unwinding it reads, from the inside outwards, each with its
// address. Which word comes next depends only on those before it, so the stacks form a tree: a run
// of checks, and where one fails, a branch for each value that has been found there instead. Like
// the unwinder's own checks, they read nothing that stepping would not.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "interposer/platform/arch.h"
#include "interposer/platform/safe_memory.h"

namespace heapledger {

class KnownStacks {
 public:
  // What was stored for the stack of this frame, which has made a call, or 0. One stack may have
  // an answer for each `kind`.
  [[gnu::always_inline]] uint64_t find(const arch::Frame& innermost, uint8_t kind) {
    frame_pointer_ = innermost.fp;
    Fork fork = root(innermost, kind);
    while (const Check* check = run_after(fork)) {
      check = first_failing(check);
      if (check->slot == &kEnd) [[likely]] {
        return check->value;
      }
      fork = {address_of(check), *check->slot};
    }
    return 0;
  }

  // After find() has failed for the same arguments. Only some offers are taken, so that a stack
  // that is seen once costs next to nothing.
  void offer(const arch::Frame& innermost, uint8_t kind, uint64_t answer, size_t max_frames) {
    if (--offers_to_skip_ == 0) [[unlikely]] {
      store(innermost, kind, answer, max_frames);
    }
  }

  void forget();

 private:
  struct Check {
    const uintptr_t* slot;
    uintptr_t value;
  };

  // A failed check and what it found, or the start of a stack.
  struct Fork {
    uintptr_t place;
    uintptr_t value;
  };

  // A run is a Fork, then its checks, and last one of kEnd with the answer, which always fails.
  union Record {
    Fork fork;
    Check check;
  };

  static constexpr uintptr_t kEnd = 0;
  static constexpr unsigned kTableBits = 12;
  static constexpr size_t kTableSize = size_t{1} << kTableBits;
  static constexpr size_t kMostRuns = kTableSize / 3;
  static constexpr size_t kMostRecords = 16384;
  static constexpr uint32_t kFirstOffersSkipped = 4096;
  static constexpr uint32_t kShortestPeriod = 31;

  static Fork root(const arch::Frame& innermost, uint8_t kind) {
    return {innermost.sp << 8 | kind | uintptr_t{1} << 63, innermost.pc};
  }

  static size_t home_of(Fork fork) {
    return ((fork.place + fork.value) * 0x9e3779b97f4a7c15) >> (64 - kTableBits);
  }

  [[gnu::always_inline]] const Check* run_after(Fork fork) const {
    for (size_t index = home_of(fork); runs_[index] != 0; index = (index + 1) % kTableSize) {
      const Record* run = records_ + runs_[index];
      if (run->fork.place == fork.place && run->fork.value == fork.value) [[likely]] {
        return &run[1].check;
      }
    }
    return nullptr;
  }

  [[gnu::always_inline]] static const Check* first_failing(const Check* check) {
    for (;; check += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        if (*check[i].slot != check[i].value) [[unlikely]] {
          // Without this the compiler keeps what it has loaded, at an instruction for each check.
          asm("" ::: "memory");
          return check + i;
        }
      }
    }
  }

  void store(const arch::Frame& innermost, uint8_t kind, uint64_t answer, size_t max_frames);
  Record* write_checks(arch::Frame frame, size_t max_frames, size_t skipped, Record* next);

  uintptr_t frame_pointer_ = 0;  // Gives the register an address to be checked at.
  Record* records_ = nullptr;
  uint32_t offers_to_skip_ = kFirstOffersSkipped;
  uint32_t period_ = kShortestPeriod;
  size_t last_record_ = 0;
  size_t run_count_ = 0;
  ReadableRange readable_;
  // By their forks' hash; 0 for none. Most threads never store a stack, and share an empty table.
  static constinit inline std::array<uint16_t, kTableSize> no_runs{};
  uint16_t* runs_ = no_runs.data();
};

}  // namespace heapledger
