// Python's small objects, which are too many and too short-lived for the block table: one cell for
// every 16 bytes of address space, mapped as needed. A cell is its block's alone, so there is no
// lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger::small_blocks {

inline constexpr size_t kLargest = 512;
inline constexpr size_t kSpacing = 16;

class Cell {
 public:
  static constexpr uint32_t kMostSites = (uint32_t{1} << 23) - 1;

  [[nodiscard]] bool is_live() const { return bits_ > kReleased; }
  [[nodiscard]] bool was_ever_used() const { return bits_ != 0; }
  [[nodiscard]] uint32_t site() const { return bits_ / kLargest; }
  [[nodiscard]] size_t size() const { return bits_ % kLargest + 1; }

  // Neither is 0.
  void set(uint32_t site, size_t size) {
    bits_ = static_cast<uint32_t>(site * kLargest + size - 1);
  }
  void release() { bits_ = kReleased; }

  // During a leak scan all cells that a block covers hold its place in a list instead.
  void lend(uint32_t index) { bits_ = index + kReleased + 1; }
  [[nodiscard]] uint32_t lent_index() const { return bits_ - kReleased - 1; }

 private:
  static constexpr uint32_t kReleased = 1;
  uint32_t bits_;
};

inline constexpr unsigned kLeafShift = 22;
inline constexpr unsigned kBranchShift = 35;
inline constexpr unsigned kAddressBits = 48;
inline constexpr uintptr_t kLeafSpan = uintptr_t{1} << kLeafShift;
using Branch = std::array<std::atomic<Cell*>, size_t{1} << (kBranchShift - kLeafShift)>;
inline constinit std::array<std::atomic<Branch*>, size_t{1} << (kAddressBits - kBranchShift)>
    root{};
inline constinit std::atomic<bool> has_any_cell = false;

// Null if no block has ever started nearby. The address is below 2^48.
inline Cell* cell(uintptr_t address) {
  const Branch* branch =
      root[(address >> kBranchShift) % root.size()].load(std::memory_order_acquire);
  if (branch == nullptr) return nullptr;
  Cell* leaf = (*branch)[(address >> kLeafShift) % branch->size()].load(std::memory_order_acquire);
  return leaf == nullptr ? nullptr : leaf + address % kLeafSpan / kSpacing;
}

// Null when out of memory.
Cell* make_cell(uintptr_t address);

// A block's cells follow one another, since none crosses the start of a leaf.
inline std::span<Cell> cells_of(uintptr_t address, size_t size) {
  return {cell(address), (size + kSpacing - 1) / kSpacing};
}

using Visit = FunctionRef<void(uintptr_t address, Cell& cell)>;

// In order of address.
void for_each_live(Visit visit);

// For memory that is about to be unmapped. Visits the blocks that are still there.
void clear(Range range, Visit visit);

// Since it was last mapped.
bool has_held_any(Range range);

}  // namespace heapledger::small_blocks
