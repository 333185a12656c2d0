#include "interposer/blocks/small_blocks.h"

#include <algorithm>
#include <span>

#include "interposer/platform/arena.h"

namespace heapledger::small_blocks {
namespace {

void for_each_run(Range range, auto visit) {
  for (uintptr_t at = range.begin, end = 0; at < range.end; at = end) {
    end = std::min(range.end, align_up(at + 1, kLeafSpan));
    if (Cell* first = cell(at)) visit(at, std::span(first, (end - at) / kSpacing));
  }
}

void visit_live(uintptr_t start, std::span<Cell> cells, Visit visit) {
  for (size_t index = 0; index < cells.size(); ++index) {
    if (cells[index].is_live()) visit(start + index * kSpacing, cells[index]);
  }
}

}  // namespace

Cell* make_cell(uintptr_t address) {
  if (address >> kAddressBits != 0) return nullptr;
  has_any_cell = true;
  Branch* branch = arena::ensure(root[address >> kBranchShift], 1);
  if (branch == nullptr) return nullptr;
  arena::ensure((*branch)[(address >> kLeafShift) % branch->size()], kLeafSpan / kSpacing);
  return cell(address);
}

void for_each_live(Visit visit) {
  for (uintptr_t index = 0; has_any_cell && index < root.size(); ++index) {
    if (root[index] == nullptr) continue;
    for_each_run({index << kBranchShift, (index + 1) << kBranchShift},
                 [&](uintptr_t start, std::span<Cell> cells) { visit_live(start, cells, visit); });
  }
}

void clear(Range range, Visit visit) {
  if (!has_held_any(range)) return;
  for_each_run(range, [&](uintptr_t start, std::span<Cell> cells) {
    // This one the compiler makes fast.
    if (std::ranges::count_if(cells, &Cell::is_live) != 0) visit_live(start, cells, visit);
    std::ranges::fill(cells, Cell{});
    arena::discard(cells.data(), cells.size_bytes());
  });
}

// An arena is filled from its start, but only from a boundary between pools.
bool has_held_any(Range range) {
  constexpr size_t kTwoPools = size_t{32} << 10;
  bool found = false;
  for_each_run({range.begin, std::min(range.end, range.begin + kTwoPools)},
               [&](uintptr_t /*start*/, std::span<Cell> cells) {
                 found |= std::ranges::any_of(cells, &Cell::was_ever_used);
               });
  return found;
}

}  // namespace heapledger::small_blocks
