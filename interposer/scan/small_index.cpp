#include "interposer/scan/small_index.h"

#include "interposer/accounts/heaps.h"
#include "interposer/python/interpreter.h"

namespace heapledger {

bool SmallIndex::build() {
  // Where frees may have gone unseen, nothing can be called lost.
  const bool is_partial = heaps::get(python::interpreter.heap).coverage == wire::Coverage::kPartial;
  small_blocks::for_each_live([&](uintptr_t address, small_blocks::Cell& cell) {
    items_.push_back({address, cell.site(), static_cast<uint16_t>(cell.size()),
                      is_partial ? Mark::kExempt : Mark::kUnreached});
    if (!items_.failed()) cell.lend(static_cast<uint32_t>(items_.size() - 1));
  });
  if (!items_.empty() && !items_.failed())
    bounds_ = {items_[0].address, items_.back().address + items_.back().size};
  return !items_.failed();
}

SmallIndex::~SmallIndex() {
  for (const Item& item : items_) small_blocks::cell(item.address)->set(item.site, item.size);
}

}  // namespace heapledger
