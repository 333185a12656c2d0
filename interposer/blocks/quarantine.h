// Freed blocks that a thread holds back, filled with poison, oldest first.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "interposer/blocks/block.h"
#include "interposer/blocks/shadow.h"

namespace heapledger {

namespace poison {

// Differs from block to block, and is no valid address. A crash with it in a register therefore
// says which freed block the pointer was read from.
inline uint64_t word_for(uintptr_t user) {
  return ((user ^ block::key) * 0x9e3779b97f4a7c15) >> 8 | 0xdd80808080808080;
}

// The bits of the last word that lie within `bytes`. The rest of that word is left as it is.
constexpr uint64_t tail_mask(size_t bytes) { return ~(~uint64_t{0} << (bytes % 8 * 8)); }

using Pair [[gnu::vector_size(16), gnu::may_alias]] = uint64_t;

inline void fill(uintptr_t user, size_t bytes) {
  const uint64_t word = word_for(user);
  for (size_t at = 0; at + 16 <= bytes; at += 16) *pointer_to<Pair>(user + at) = Pair{word, word};
  const uintptr_t tail = user + (bytes & ~size_t{7});
  const uint64_t last = (block::load(tail) & ~tail_mask(bytes)) | (word & tail_mask(bytes));
  block::store(user + (bytes & ~size_t{15}), word);
  block::store(tail, last);
}

// `copy` is `user`, or the address of a copy of the block.
inline bool is_intact(uintptr_t user, size_t bytes, uintptr_t copy) {
  const uint64_t word = word_for(user);
  Pair difference = {(block::load(copy + (bytes & ~size_t{7})) ^ word) & tail_mask(bytes),
                     (bytes & 8) != 0 ? block::load(copy + (bytes & ~size_t{15})) ^ word : 0};
  for (size_t at = 0; at + 16 <= bytes; at += 16) {
    Pair found;
    std::memcpy(&found, pointer_to(copy + at), sizeof found);  // A copy may be misaligned.
    difference |= found ^ word;
  }
  return (difference[0] | difference[1]) == 0;
}

}  // namespace poison

class Quarantine {
 public:
  struct Entry {
    uintptr_t user = 0;
    uint32_t freed_stack = 0;
    uint32_t poisoned_bytes = 0;
    uint32_t weight = 0;  // The memory that it keeps from reuse.
  };

  static constexpr size_t kAlwaysPoisoned = 1024;

  // Filling and checking large blocks could cost far more than the program spends on them, so each
  // thread has an allowance that refills with time. Beyond it, only a block's start is poisoned.
  uint32_t bytes_to_poison(size_t size) {
    return size <= kAlwaysPoisoned ? static_cast<uint32_t>(size) : draw_on_allowance(size);
  }

  // Before push(). False when out of memory.
  bool make_room() {
    return tail_.load(std::memory_order_relaxed) - head_.load(std::memory_order_relaxed) !=
               capacity_.load(std::memory_order_relaxed) ||
           grow();
  }

  // Field by field: the compiler would build an Entry on the stack, and stall on copying it.
  void push(uintptr_t user, uint32_t freed_stack, uint32_t poisoned_bytes, uint32_t weight) {
    const uint32_t tail = tail_.load(std::memory_order_relaxed);
    Entry& entry = slot(tail);
    entry.user = user;
    entry.freed_stack = freed_stack;
    entry.poisoned_bytes = poisoned_bytes;
    entry.weight = weight;
    tail_.store(tail + 1, std::memory_order_release);
    held_bytes_ += weight;
  }

  // The entry lasts until the next make_room().
  [[gnu::always_inline]] const Entry& pop() {
    constexpr uint32_t kLookAhead = 12;
    const uint32_t head = head_.load(std::memory_order_relaxed);
    const Entry& entry = slot(head);
    const Entry& later = slot(head + kLookAhead);
    __builtin_prefetch(&later + kLookAhead);
    const uintptr_t last =
        later.user + std::min<size_t>(later.poisoned_bytes, kAlwaysPoisoned) + 16;
    for (uintptr_t line = align_down(later.user - block::kHeaderBytes, 64); line < last;
         line += 64) {
      __builtin_prefetch(pointer_to(line));
    }
    __builtin_prefetch(shadow::cell(later.user));
    head_.store(head + 1, std::memory_order_release);
    held_bytes_ -= entry.weight;
    return entry;
  }

  [[nodiscard]] uint64_t held_bytes() const { return held_bytes_; }

  // The threads that free much share the limit equally. The others hold a little each.
  [[nodiscard]] bool needs_share() const { return !has_share_ && held_bytes_ > kHeldWithoutShare; }
  // Returns whether the others' shares have shrunk, which they do by halves.
  bool take_share();
  [[nodiscard]] bool is_over_limit() const {
    return held_bytes_ > share_bytes.load(std::memory_order_relaxed);
  }
  // Of all threads together.
  static void set_limit(uint64_t bytes);
  // At start-up and in a forked child.
  static void reset_shares();

  // For other threads. An entry that they read is valid if its position is still held afterwards.
  [[nodiscard]] uint32_t head() const { return head_; }
  [[nodiscard]] uint32_t tail() const { return tail_; }
  [[nodiscard]] bool holds(uint32_t position) const {
    std::atomic_thread_fence(std::memory_order_acquire);
    const uint32_t first = head();
    return position - first < tail() - first;
  }
  [[nodiscard]] Entry peek(uint32_t position) const;

 private:
  Entry& slot(uint32_t position) {
    return entries_.load(
        std::memory_order_relaxed)[position & (capacity_.load(std::memory_order_relaxed) - 1)];
  }
  bool grow();
  uint32_t draw_on_allowance(size_t size);

  static constexpr uint64_t kHeldWithoutShare = 8192;
  static constinit inline std::atomic<uint64_t> limit_bytes = 0;
  static constinit inline std::atomic<uint64_t> share_bytes = 0;
  static constinit inline std::atomic<uint64_t> share_count = 0;

  std::atomic<Entry*> entries_ = nullptr;
  std::atomic<uint32_t> capacity_ = 0;
  std::atomic<uint32_t> head_ = 0;
  std::atomic<uint32_t> tail_ = 0;
  uint64_t held_bytes_ = 0;
  bool has_share_ = false;
  uint64_t allowance_bytes_ = 0;
  uint64_t allowance_time_us_ = 0;
};

}  // namespace heapledger
