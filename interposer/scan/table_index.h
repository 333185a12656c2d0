// The blocks of blocks/block_table.h in order of address, while the world is stopped. They lie
// within mappings, within malloc's blocks, and within one another, so the shadow cannot hold them.
#pragma once

#include <cstdint>
#include <span>

#include "interposer/blocks/block_table.h"
#include "interposer/platform/buffer.h"
#include "interposer/scan/mark.h"

namespace heapledger {

class TableIndex {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Item {
    block_table::Entry block;
    uint32_t outer = kNone;  // The item that this one lies within.
    Mark mark = Mark::kUnreached;

    [[nodiscard]] Range bytes() const { return {block.address, block.address + block.size}; }
  };

  // Takes those of the host's heaps that can be scanned. False if memory is short or the table is
  // not whole.
  bool build();

  [[nodiscard]] std::span<Item> items() const { return {items_.begin(), items_.end()}; }

  // The innermost item that `word` points to or into, or kNone.
  [[nodiscard]] uint32_t item_holding(uintptr_t word) const {
    return bounds_.contains(word) ? search(word) : kNone;
  }

  // Visits the parts of `words` that lie in no item from `first` on.
  void for_each_gap(Range words, uint32_t first, FunctionRef<void(Range)> visit) const;

  // Whether `address` is in memory where a pool keeps only its own records and freed blocks.
  [[nodiscard]] bool is_in_chunk_of(uint32_t heap, uintptr_t address) const;

 private:
  struct Chunk {
    Range range;
    uint32_t heap;
  };

  [[nodiscard]] uint32_t search(uintptr_t word) const;

  Range bounds_;
  ScratchBuffer<Item> items_;
  ScratchBuffer<Chunk> chunks_;
};

}  // namespace heapledger
