#include "interposer/platform/word_map.h"

#include <algorithm>
#include <bit>

#include "interposer/platform/arena.h"

namespace heapledger {

bool WordMap::set(uint64_t key, uint64_t value) {
  if (value == 0 && find(key) == 0) return true;
  if (value != 0 && 8 * used_ >= 5 * capacity_of(table_) && !grow()) return false;
  Slot& slot = slot_for(table_, key);
  if (slot.key.load(std::memory_order_relaxed) == 0) ++used_;
  slot.value.store(value, std::memory_order_release);
  slot.key.store(key, std::memory_order_release);
  return true;
}

void WordMap::for_each(FunctionRef<void(uint64_t, uint64_t)> visit) const {
  const uintptr_t table = table_;
  for (size_t i = 0; i < capacity_of(table); ++i) {
    const Slot& slot = slots_of(table)[i];
    const uint64_t key = slot.key.load(std::memory_order_acquire);
    const uint64_t value = slot.value.load(std::memory_order_acquire);
    if (key != 0 && value != 0) visit(key, value);
  }
}

bool WordMap::grow() {
  const uintptr_t old = table_;
  const size_t capacity = std::max<size_t>(256, 2 * capacity_of(old));
  auto* slots = arena::allocate_array<Slot>(capacity);
  if (slots == nullptr) return false;
  arena::populate(slots, capacity * sizeof(Slot));
  const uintptr_t table = address_of(slots) | static_cast<unsigned>(std::countl_zero(capacity) + 1);
  size_t used = 0;
  for_each([&](uint64_t key, uint64_t value) {
    Slot& slot = slot_for(table, key);
    slot.key.store(key, std::memory_order_relaxed);
    slot.value.store(value, std::memory_order_relaxed);
    ++used;
  });
  table_.store(table, std::memory_order_release);
  used_ = used;
  arena::discard(slots_of(old), capacity_of(old) * sizeof(Slot));
  return true;
}

}  // namespace heapledger
