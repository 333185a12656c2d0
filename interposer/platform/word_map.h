// A hash table from non-zero words to non-zero words. One thread writes at a time. Any thread may
// read without a lock, but may then miss an entry, so a miss is confirmed under the writers' lock.
// It is whole after every store, so a forked child can keep it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger {

class WordMap {
 public:
  constexpr WordMap() = default;
  // Four neighbouring keys share a cache line, if keys lie about 2^spacing_bits apart.
  explicit constexpr WordMap(uint8_t spacing_bits) : spacing_bits_(spacing_bits) {}

  // Returns 0 if there is no entry.
  [[nodiscard]] uint64_t find(uint64_t key) const {
    const uintptr_t table = table_.load(std::memory_order_acquire);
    if (table == 0) [[unlikely]] {
      return 0;
    }
    const Slot& slot = slot_for(table, key);
    return slot.key.load(std::memory_order_acquire) == key
               ? slot.value.load(std::memory_order_acquire)
               : 0;
  }

  // Some time before find().
  [[gnu::always_inline]] void prefetch(uint64_t key) const {
    const uintptr_t table = table_.load(std::memory_order_relaxed);
    __builtin_prefetch(pointer_to((table & ~kShiftMask) + home_of(table, key) * sizeof(Slot)));
  }

  // A value of 0 removes the entry. False when out of memory.
  bool set(uint64_t key, uint64_t value);

  // The visitor may remove entries.
  void for_each(FunctionRef<void(uint64_t key, uint64_t value)> visit) const;

  // Only while no other thread reads.
  void clear() {
    table_ = 0;
    used_ = 0;
  }

 private:
  struct Slot {
    std::atomic<uint64_t> key;
    std::atomic<uint64_t> value;
  };

  // A table is one word, so that readers get all of it at once: the slots' address, and in the low
  // bits the shift that turns a hash into an index.
  static constexpr uintptr_t kShiftMask = 63;
  static Slot* slots_of(uintptr_t table) { return pointer_to<Slot>(table & ~kShiftMask); }
  static size_t last_index(uintptr_t table) { return SIZE_MAX >> (table & kShiftMask); }
  static size_t capacity_of(uintptr_t table) { return table == 0 ? 0 : last_index(table) + 1; }

  [[nodiscard]] size_t home_of(uintptr_t table, uint64_t key) const {
    const uint64_t place = key >> spacing_bits_;
    return ((place / 4 * 0x9e3779b97f4a7c15) >> (table & kShiftMask)) ^ (place % 4);
  }

  // The key's slot, or the empty one where it belongs.
  [[nodiscard]] Slot& slot_for(uintptr_t table, uint64_t key) const {
    for (size_t index = home_of(table, key);; index = (index + 1) & last_index(table)) {
      Slot& slot = slots_of(table)[index];
      const uint64_t found = slot.key.load(std::memory_order_relaxed);
      if (found == key || found == 0) [[likely]] {
        return slot;
      }
    }
  }

  bool grow();

  std::atomic<uintptr_t> table_ = 0;
  uint8_t spacing_bits_ = 0;
  size_t used_ = 0;  // Slots with a key, including those of removed entries.
};

}  // namespace heapledger
