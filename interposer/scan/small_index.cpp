#include "interposer/scan/small_index.h"

#include <algorithm>

#include "interposer/accounts/heaps.h"
#include "interposer/python/interpreter.h"

namespace heapledger {

bool SmallIndex::build() {
  small_blocks::for_each_live([&](uintptr_t address, small_blocks::Cell& cell) {
    items_.push_back({address, cell.site(), static_cast<uint32_t>(cell.size())});
  });
  if (items_.failed() || !marks_.resize(items_.size())) {
    items_.release();
    return false;
  }
  // Where frees may have gone unseen, nothing can be called lost.
  const bool is_partial = heaps::get(python::interpreter.heap).coverage == wire::Coverage::kPartial;
  std::ranges::fill(marks_, is_partial ? Mark::kExempt : Mark::kUnreached);
  for (uint32_t index = 0; index < items_.size(); ++index) {
    for (small_blocks::Cell& cell :
         small_blocks::cells_of(items_[index].address, items_[index].size))
      cell.lend(index);
  }
  if (!items_.empty()) bounds_ = {items_[0].address, items_.back().address + items_.back().size};
  return true;
}

SmallIndex::~SmallIndex() {
  for (const Item& item : items_) {
    const std::span cells = small_blocks::cells_of(item.address, item.size);
    for (small_blocks::Cell& cell : cells) cell.release();
    cells[0].set(item.site, item.size);
  }
}

}  // namespace heapledger
