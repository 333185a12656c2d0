#include "interposer/scan/table_index.h"

#include <algorithm>
#include <tuple>

#include "interposer/accounts/heaps.h"
#include "interposer/blocks/mappings.h"
#include "interposer/python/interpreter.h"

namespace heapledger {
namespace {

// A block of no bytes still has its address.
bool holds(const TableIndex::Item& item, uintptr_t address) {
  return address == item.block.address || item.bytes().contains(address);
}

}  // namespace

bool TableIndex::build() {
  const bool is_whole = block_table::for_each([&](const block_table::Entry& entry) {
    const wire::Heap heap = heaps::get(entry.heap);
    // Nothing can be called lost where frees may have gone unseen, or from a sample of objects.
    const bool is_exempt =
        heap.coverage == wire::Coverage::kPartial || entry.heap == python::interpreter.heap;
    if (heap.can_be_scanned && !heap.is_on_device)
      items_.push_back({entry, kNone, is_exempt ? Mark::kExempt : Mark::kUnreached});
  });
  if (items_.empty()) return is_whole && !items_.failed();
  // Outer before inner. A heap is declared after the one that it lies within.
  std::ranges::sort(items_, {}, [](const Item& item) {
    return std::tuple(item.block.address, ~item.block.size, item.block.heap);
  });
  for (uint32_t index = 0, last = kNone; index < items_.size(); last = index++) {
    Item& item = items_[index];
    while (last != kNone && !holds(items_[last], item.block.address)) last = items_[last].outer;
    item.outer = last;
    bounds_ = {items_[0].block.address, std::max(bounds_.end, item.bytes().end + 1)};
  }
  // Unless all of a pool's blocks are known, any of its memory may be one.
  const bool knows_chunks = mappings::for_each([&](const mappings::Mapping& mapping) {
    if (mapping.pool != 0 && heaps::is_complete_within_mappings(mapping.pool)) {
      chunks_.push_back({mapping.range, mapping.pool});
    }
  });
  return is_whole && knows_chunks && !items_.failed() && !chunks_.failed();
}

uint32_t TableIndex::search(uintptr_t word) const {
  const Item* after = std::ranges::partition_point(
      items_, [&](const Item& item) { return item.block.address <= word; });
  auto index = static_cast<uint32_t>(after - items_.begin() - 1);
  while (index != kNone && !holds(items_[index], word)) index = items_[index].outer;
  return index;
}

void TableIndex::for_each_gap(Range words, uint32_t first, FunctionRef<void(Range)> visit) const {
  if (words.within(bounds_).size() == 0) return visit(words);
  for (uint32_t index = item_holding(words.begin); index != kNone && index >= first;
       index = items_[index].outer) {
    words.begin = std::max(words.begin, items_[index].bytes().end);
  }
  const Item* next =
      std::partition_point(items_.begin() + first, items_.end(),
                           [&](const Item& item) { return item.block.address < words.begin; });
  for (; next != items_.end() && next->block.address < words.end; ++next) {
    if (words.begin < next->block.address) visit({words.begin, next->block.address});
    words.begin = std::max(words.begin, next->bytes().end);
  }
  if (words.begin < words.end) visit(words);
}

bool TableIndex::is_in_chunk_of(uint32_t heap, uintptr_t address) const {
  const Chunk* chunk = std::ranges::partition_point(
      chunks_, [&](const Chunk& other) { return other.range.end <= address; });
  return chunk != chunks_.end() && chunk->heap == heap && chunk->range.contains(address);
}

}  // namespace heapledger
