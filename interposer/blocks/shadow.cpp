#include "interposer/blocks/shadow.h"

#include <algorithm>
#include <bit>

#include "interposer/platform/arena.h"

namespace heapledger::shadow {
namespace {

constexpr uintptr_t kLeafSpan = uintptr_t{1} << kLeafShift;
constexpr uintptr_t kCellSpan = uintptr_t{1} << kCellShift;
// Searches read eight cells at a time.
constexpr uintptr_t kWordSpan = 8 * kCellSpan;

uint64_t load_cells(const Cell* first) {
  return __atomic_load_n(reinterpret_cast<const uint64_t*>(first), __ATOMIC_RELAXED);
}

constexpr uint64_t in_every_byte(Among among) {
  return 0x0101010101010101 * static_cast<uint8_t>(among);
}

uintptr_t start_of_block(uintptr_t word_start, uint64_t cells, int bit) {
  const auto index = static_cast<unsigned>(bit) / 8;
  return word_start + index * kCellSpan + (cells >> (8 * index) & 1) * 16;
}

// The size of the aligned stretch without a leaf that `address` lies in.
uintptr_t hole_at(uintptr_t address) {
  return root[address >> kBranchShift] == nullptr ? uintptr_t{1} << kBranchShift : kLeafSpan;
}

}  // namespace

Cell* make_cell(uintptr_t address) {
  if (address >= kAddressLimit) return nullptr;
  uint8_t& stretch = may_have_block[static_cast<uint16_t>(address >> kStretchShift)];
  if (stretch == 0) stretch = 1;
  if (Cell* found = cell(address)) return found;
  Branch* branch = arena::ensure(root[address >> kBranchShift], 1);
  if (branch == nullptr) return nullptr;
  arena::ensure((*branch)[(address >> kLeafShift) % branch->size()], kLeafSpan / kCellSpan);
  return cell(address);
}

void allow_blocks_anywhere() { may_have_block.fill(1); }

State state(uintptr_t user) {
  const Cell* found = cell(user);
  if (found == nullptr || user % 16 != 0) return State::kNone;
  const uint8_t bits = found->load(std::memory_order_acquire);
  return (bits & 1) == (user >> 4 & 1) ? static_cast<State>(bits & kStateBits) : State::kNone;
}

bool change(uintptr_t user, State from, State to) {
  Cell* found = cell(user);
  if (found == nullptr || user % 16 != 0) return false;
  for (uint8_t bits = *found; (bits & ~kMarkBits) == value(from, user);) {
    if (found->compare_exchange_weak(bits, value(to, user) | (bits & kMarkBits))) return true;
  }
  return false;
}

void exempt_from_leaks(uintptr_t user) {
  if (is_live(state(user))) cell(user)->fetch_or(kExemptMark);
}

uintptr_t first_in(Range range, Among among) {
  uintptr_t user = 0;
  list_first_in(range, among, {&user, 1});
  return user;
}

std::span<uintptr_t> list_first_in(Range range, Among among, std::span<uintptr_t> room) {
  size_t count = 0;
  const uintptr_t end = std::min(range.end, kAddressLimit);
  for (uintptr_t at = align_down(range.begin, kWordSpan); at < end;) {
    const Cell* cells = cell(at);
    if (cells == nullptr) {
      at = align_up(at + 1, hole_at(at));
      continue;
    }
    const uintptr_t leaf_end = std::min(end, align_up(at + 1, kLeafSpan));
    for (; at < leaf_end; at += kWordSpan, cells += 8) {
      const uint64_t word = load_cells(cells);
      for (uint64_t left = word & in_every_byte(among); left != 0; left &= left - 1) {
        const uintptr_t user = start_of_block(at, word, std::countr_zero(left));
        if (user >= range.begin && user < end) room[count++] = user;
        if (count == room.size()) return room;
      }
    }
  }
  return room.first(count);
}

uintptr_t last_in(Range range, Among among) {
  // `above` is the end of the next word to read.
  for (uintptr_t above = align_up(std::min(range.end, kAddressLimit), kWordSpan);
       above > range.begin;) {
    const Cell* cells = cell(above - kWordSpan);
    if (cells == nullptr) {
      above = align_down(above - 1, hole_at(above - 1));
      continue;
    }
    const uintptr_t leaf_begin = std::max(range.begin, align_down(above - 1, kLeafSpan));
    for (; above > leaf_begin; above -= kWordSpan, cells -= 8) {
      const uint64_t word = load_cells(cells);
      for (uint64_t left = word & in_every_byte(among); left != 0; left ^= std::bit_floor(left)) {
        const uintptr_t user = start_of_block(above - kWordSpan, word, 63 - std::countl_zero(left));
        if (user < range.end) return user >= range.begin ? user : 0;
      }
    }
  }
  return 0;
}

}  // namespace heapledger::shadow
