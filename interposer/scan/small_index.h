// The blocks of blocks/small_blocks.h in order of address, while the world is stopped. It borrows
// their cells for its lifetime, so that a pointer leads to its item without a search.
#pragma once

#include <algorithm>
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
    uint16_t size = 0;
    Mark mark = Mark::kUnreached;
  };

  SmallIndex() = default;
  ~SmallIndex();
  SmallIndex(const SmallIndex&) = delete;
  SmallIndex& operator=(const SmallIndex&) = delete;

  // False when out of memory.
  bool build();

  [[nodiscard]] std::span<Item> items() const { return {items_.begin(), items_.end()}; }

  // The item that `word` points to or into, or kNone.
  [[nodiscard]] uint32_t item_holding(uintptr_t word) const {
    const small_blocks::Cell* cell = bounds_.contains(word) ? small_blocks::cell(word) : nullptr;
    if (cell == nullptr) return kNone;
    // No block crosses the start of a leaf.
    const small_blocks::Cell* first =
        cell - std::min(word % small_blocks::kLeafSpan, small_blocks::kLargest) /
                   small_blocks::kSpacing;
    while (cell != first && !cell->is_live()) --cell;
    if (!cell->is_live()) return kNone;
    const Item& item = items_[cell->lent_index()];
    return word - item.address < item.size ? cell->lent_index() : kNone;
  }

 private:
  Range bounds_;
  ScratchBuffer<Item> items_;
};

}  // namespace heapledger
