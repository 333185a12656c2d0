// Finding the block that a word points into, while the world is stopped. A block's mark is kept in
// its shadow cell, so only the large blocks need a list.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "interposer/blocks/block.h"
#include "interposer/blocks/shadow.h"
#include "interposer/platform/buffer.h"
#include "interposer/scan/mark.h"

namespace heapledger {

class BlockIndex {
 public:
  // Any smaller block that is not kUnusable can be read all through.
  static constexpr size_t kLargeBytes = 2048;

  // False when out of memory.
  bool build();

  // Large blocks in order of address, live or not.
  [[nodiscard]] std::span<const Range> large_blocks() const {
    return {large_.begin(), large_.end()};
  }

  // Those that the program has said are no leaks.
  [[nodiscard]] std::span<const uintptr_t> exempt_blocks() const {
    return {exempt_.begin(), exempt_.end()};
  }

  // The start of the live block that `word` points to or into, or 0. An array without elements is
  // only its cookie, so a pointer to it is one to the block's end.
  [[nodiscard]] uintptr_t block_holding(uintptr_t word) const {
    return bounds_.contains(word) ? search(word) : 0;
  }

  // For live blocks.
  static Mark mark(uintptr_t user) {
    return static_cast<Mark>(shadow::cell(user)->load(std::memory_order_relaxed) &
                             shadow::kMarkBits);
  }
  static void set_mark(uintptr_t user, Mark mark) {
    shadow::Cell& cell = *shadow::cell(user);
    const auto rest =
        static_cast<uint8_t>(cell.load(std::memory_order_relaxed) & ~shadow::kMarkBits);
    cell.store(rest | static_cast<uint8_t>(mark), std::memory_order_relaxed);
  }
  // Empty for one that is kUnusable.
  static std::optional<Block> describe(uintptr_t user);

 private:
  [[nodiscard]] uintptr_t search(uintptr_t word) const;
  [[nodiscard]] uintptr_t search_below(uintptr_t word) const;

  static constexpr unsigned kRecentBits = 11;

  Range bounds_;
  ScratchBuffer<Range> large_;
  ScratchBuffer<uintptr_t> exempt_;
  mutable Range last_found_;  // Pointers into a pool come in runs.
  // And a few inner pointers come again and again, such as those to Python's classes.
  struct Found {
    uintptr_t word = 0;
    uintptr_t user = 0;
  };
  ScratchBuffer<Found> recent_;
};

}  // namespace heapledger
