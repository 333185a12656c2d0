// Where blocks start: one byte for every 32 bytes of address space, mapped as needed. It tells
// whether a pointer is ours without reading wild memory, lists the blocks in order, and survives
// any overrun.
//
// A block's bytes are written before its state says so, and its state changes before they are
// touched again. Whoever sets a watched state, reads the block and still finds that state has
// therefore seen one and the same block throughout.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <span>

#include "interposer/platform/kernel.h"

namespace heapledger::shadow {

enum class State : uint8_t {
  kNone = 0,
  kQuarantined = 0x02,
  kQuarantinedWatched = 0x04,
  kRetired = 0x06,   // Freed, but never to be reused. It may have a record (blocks/records.h).
  kReleased = 0x08,  // Went back to its allocator; the memory may be in use again.
  kLive = 0x80,
  kLiveWatched = 0x82,
  kLoaderRecord = 0x84,  // Live. The loader frees it when it has unloaded a module.
  kRecorded = 0x86,      // Live, and described by a record instead of a header.
  kClaimed = 0x88,       // Live, and one thread is about to free or resize it.
};

// Beside the state, a cell says which half of its 32 bytes the block starts at, and has room for
// the leak scan's marks. One of those lasts until the block is freed or resized.
inline constexpr uint8_t kLiveBit = 0x80;
inline constexpr uint8_t kMarkBits = 0x70;
inline constexpr uint8_t kExemptMark = 0x50;  // The program says that it is no leak.
inline constexpr uint8_t kStateBits = 0x8e;

constexpr bool is_live(State state) { return (static_cast<uint8_t>(state) & kLiveBit) != 0; }
constexpr bool is_quarantined(State state) {
  return state == State::kQuarantined || state == State::kQuarantinedWatched;
}

using Cell = std::atomic<uint8_t>;

inline constexpr unsigned kCellShift = 5;
inline constexpr unsigned kLeafShift = 22;
inline constexpr unsigned kBranchShift = 35;
inline constexpr unsigned kAddressBits = 48;
using Branch = std::array<std::atomic<Cell*>, size_t{1} << (kBranchShift - kLeafShift)>;
inline constinit std::array<std::atomic<Branch*>, size_t{1} << (kAddressBits - kBranchShift)>
    root{};

// Null if no block has ever started nearby.
inline Cell* cell(uintptr_t address) {
  if (address >> kAddressBits != 0) [[unlikely]] {
    return nullptr;
  }
  const Branch* branch = root[address >> kBranchShift].load(std::memory_order_acquire);
  if (branch == nullptr) [[unlikely]] {
    return nullptr;
  }
  Cell* leaf = (*branch)[(address >> kLeafShift) % branch->size()].load(std::memory_order_acquire);
  if (leaf == nullptr) [[unlikely]] {
    return nullptr;
  }
  return leaf + ((address & ((uintptr_t{1} << kLeafShift) - 1)) >> kCellShift);
}

// Not 0 for the stretches in which a block has ever started, and for a few others.
inline constexpr unsigned kStretchShift = 14;
inline constinit std::array<uint8_t, size_t{1} << 16> may_have_block{};

// Whether no block of ours is at this address or ever was. Mostly a single load.
inline bool is_blank(uintptr_t address) {
  if (may_have_block[static_cast<uint16_t>(address >> kStretchShift)] == 0) [[likely]] {
    return true;
  }
  const Cell* found = cell(address);
  return found == nullptr || found->load(std::memory_order_relaxed) == 0;
}

// For a new block. Null when out of memory.
Cell* make_cell(uintptr_t address);
// From now on, cell() will do in its place wherever it finds one.
void allow_blocks_anywhere();

constexpr uint8_t value(State state, uintptr_t user) {
  return static_cast<uint8_t>(static_cast<uint8_t>(state) + (user >> 4 & 1));
}

inline bool holds(const Cell& cell, State state, uintptr_t user) {
  // Rotating brings the bit that tells the half to the bottom, and any misalignment to the top.
  return cell.load(std::memory_order_acquire) ==
         static_cast<uint8_t>(state) + std::rotr(user % 32, 4);
}

[[gnu::always_inline]] inline void set(Cell& cell, State state, uintptr_t user) {
  cell.store(value(state, user), std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_release);
}

// Of the block that starts exactly at `user`.
State state(uintptr_t user);

// False if the block's state was not `from`. Keeps its mark.
bool change(uintptr_t user, State from, State to);

// Does nothing unless the block is live.
void exempt_from_leaks(uintptr_t user);

enum class Among : uint8_t {
  kLive = kLiveBit,
  kOccupied = 0x86,  // Live, quarantined or retired.
  kAll = kStateBits,
};

// The lowest and the highest start of a block in the range; 0 if there is none.
uintptr_t first_in(Range range, Among among);
uintptr_t last_in(Range range, Among among);

// The lowest starts in the range, as many as fit.
std::span<uintptr_t> list_first_in(Range range, Among among, std::span<uintptr_t> room);

inline constexpr uintptr_t kAddressLimit = uintptr_t{1} << kAddressBits;

enum class Reading : uint8_t { kCells, kHeaders };

// A state may have changed by the time of its visit.
template <class Visit>
void for_each_in(Range range, Among among, Visit visit, Reading reading = Reading::kCells) {
  std::array<uintptr_t, 32> room;
  for (;; range.begin = room.back() + 1) {
    const std::span users = list_first_in(range, among, room);
    if (reading == Reading::kHeaders) {
      for (const uintptr_t user : users) __builtin_prefetch(pointer_to(user - 1));
    }
    for (const uintptr_t user : users) visit(user);
    if (users.size() < room.size()) return;
  }
}

}  // namespace heapledger::shadow
