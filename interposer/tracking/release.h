// Taking a block back: checking it, counting it, and quarantining it or handing it on.
#pragma once

#include <atomic>
#include <optional>

#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/shadow.h"
#include "interposer/faults/bad_release.h"
#include "interposer/process/process.h"
#include "interposer/tracking/counting.h"

namespace heapledger::tracking {

// Set when the program changes the protection of memory that may be a block's. Large blocks are
// then made writable again before we touch them, as glibc lets a program free them closed.
inline constinit std::atomic<bool> blocks_may_be_protected = false;

inline bool quarantines() {
  return process.mode.load(std::memory_order_relaxed) == wire::Mode::kFull;
}

// Whether all is well with the block that `header` claims, which this completes.
template <bool kIsExtended>
[[gnu::always_inline]] inline bool is_intact(Block& block, uint64_t header) {
  const uint64_t seal = block::seal(block.user, header);
  return block::load(block.user - 8) == block::front_canary(seal) &&
         (!kIsExtended || block::read_extension(block, block.user, seal)) &&
         (block.size < 4096 || !blocks_may_be_protected.load(std::memory_order_relaxed)) &&
         block::rear_is_intact(block.user + block.size, block.size, seal);
}

// The same for a block of either layout.
[[gnu::always_inline]] inline bool is_intact(Block& block, uint64_t header) {
  return block.tag.is_extended() ? is_intact<true>(block, header) : is_intact<false>(block, header);
}

[[gnu::always_inline]] inline void mark_released(const Block& block, shadow::Cell& cell) {
  shadow::set(cell, shadow::State::kReleased, block.user);
  block::mark_released(block);
}

// Makes sure that no other thread frees or resizes a kLive block too. False if its state has
// changed.
[[gnu::always_inline]] inline bool claim(shadow::Cell& cell, uintptr_t user) {
  uint8_t expected = shadow::value(shadow::State::kLive, user);
  return !process.has_threads.load(std::memory_order_relaxed) ||
         cell.compare_exchange_strong(expected, shadow::value(shadow::State::kClaimed, user),
                                      std::memory_order_acquire);
}

[[gnu::always_inline]] inline void give_to_allocator(const Block& block) {
  if (block.tag.source() == Source::kProgram) {
    program_allocator::call(program_allocator::next().free, pointer_to(block.raw));
  } else if (mimalloc::can_free()) [[likely]] {
    mimalloc::functions.free(pointer_to(block.raw));
  }
}

// What a pointer that the program hands back turns out to be. Whatever was wrong has been reported.
// A block of the first two kinds is the calling thread's, until dispose() or keep().
struct Inspected {
  enum class Kind : uint8_t {
    kIntact,
    kRecorded,   // Guarded or damaged.
    kUntracked,  // For the program's allocator.
    kInvalid,    // To be left alone.
  };
  Kind kind = Kind::kInvalid;
  Block block;
};

Inspected inspect(Thread& thread, uintptr_t pointer, Release how, const arch::Frame& caller);

// After count_any_release.
void dispose(Thread& thread, const Inspected& inspected, const arch::Frame& caller);
void keep(const Inspected& inspected);

// For a block that is smaller than kLargeBytes, and has `front` bytes before the user's. False if
// it is not held after all.
bool quarantine_ordinary(Thread& thread, uintptr_t user, size_t size, size_t front,
                         shadow::Cell& cell, const arch::Frame& caller);
void empty_quarantine(Thread& thread);
// Of all threads together, from now on.
void limit_quarantines(Thread& own, uint64_t bytes);
bool release_slowly(Thread& thread, uintptr_t pointer, Release how, const arch::Frame& caller);

// For a kLive block that counts exactly. False if it did nothing.
template <bool kIsExtended>
[[gnu::always_inline]] inline bool try_release(Thread& thread, Block block, uint64_t header,
                                               Release how, shadow::Cell& cell,
                                               const arch::Frame& caller) {
  if (!is_intact<kIsExtended>(block, header) || block.size >= kLargeBytes || !how.matches(block) ||
      !claim(cell, block.user)) [[unlikely]] {
    return false;
  }
  if (!try_take_out(thread, block.tag.site(), {block.size, 1})) [[unlikely]] {
    shadow::set(cell, shadow::State::kLive, block.user);
    return false;
  }
  if (quarantines() && quarantine_ordinary(thread, block.user, block.size, block.user - block.raw,
                                           cell, arch::Frame(caller)))
    return true;
  mark_released(block, cell);
  const bool may_be_spare =
      block.tag.source() == Source::kMimalloc &&
      (!kIsExtended || block.alignment_bits == block::alignment_bits(SpareBlocks::kWideAlignment));
  if (!may_be_spare || !thread.spare_blocks.keep<kIsExtended>(block, cell))
    give_to_allocator(block);
  return true;
}

// False if the pointer is for the program's allocator.
[[gnu::always_inline]] inline bool release(Thread& thread, uintptr_t pointer, Release how,
                                           const arch::Frame& caller) {
  shadow::Cell* cell = shadow::cell(pointer);
  if (cell == nullptr || !shadow::holds(*cell, shadow::State::kLive, pointer)) [[unlikely]] {
    return release_slowly(thread, pointer, how, arch::Frame(caller));
  }
  const uint64_t header = block::load(pointer - block::kHeaderBytes);
  const Block block = block::claimed_by(pointer, header);
  if (block.tag.is_ordinary()) {
    if (try_release<false>(thread, block, header, how, *cell, caller)) [[likely]] {
      return true;
    }
  } else if (block.tag.counting() == Counting::kExact &&
             try_release<true>(thread, block, header, how, *cell, caller)) {
    return true;
  }
  return release_slowly(thread, pointer, how, arch::Frame(caller));
}

// These two are for a thread that its ReentrancyGuard turns away, and make no system call for a
// sound block.

// Empty unless it is a live block of ours.
std::optional<size_t> size_of(uintptr_t pointer);
// Neither checks nor counts. False if the pointer is for the program's allocator.
bool release_unchecked(uintptr_t pointer);

}  // namespace heapledger::tracking
