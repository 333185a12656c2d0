// The blocks of blocks/small_blocks.h in order of address, while the world is stopped. It borrows
// their cells for its lifetime, so that a pointer leads to its item without a search.
#pragma once

#include <cstdint>
#include <span>

#include "interposer/blocks/small_blocks.h"
#include "interposer/platform/buffer.h"
#include "interposer/scan/mark.h"

namespace heapledger {

class SmallIndex {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Item {
    uintptr_t address = 0;
    uint32_t site = 0;
    uint32_t size = 0;
  };

  SmallIndex() = default;
  ~SmallIndex();
  SmallIndex(const SmallIndex&) = delete;
  SmallIndex& operator=(const SmallIndex&) = delete;

  // False when out of memory.
  bool build();

  [[nodiscard]] std::span<Item> items() const { return {items_.begin(), items_.end()}; }
  // Apart from the items, since most pointers need nothing else, and these fit into a cache.
  [[nodiscard]] Mark& mark(size_t index) const { return marks_[index]; }

  // The item that `word` points to or into, or kNone.
  [[nodiscard]] uint32_t item_holding(uintptr_t word) const {
    const small_blocks::Cell* cell = cell_for(word);
    return cell != nullptr && cell->is_live() ? cell->lent_index() : kNone;
  }
  // Some time before that.
  void prefetch_for(uintptr_t word) const {
    if (const small_blocks::Cell* cell = cell_for(word)) __builtin_prefetch(cell);
  }

 private:
  [[nodiscard]] const small_blocks::Cell* cell_for(uintptr_t word) const {
    return bounds_.contains(word) ? small_blocks::cell(word) : nullptr;
  }

  Range bounds_;
  ScratchBuffer<Item> items_;
  ScratchBuffer<Mark> marks_;
};

}  // namespace heapledger
