// The blocks that cannot take a header, because they are a pool's or a device's, by heap and
// address. Of the standard heaps it has the few whose pages are worth counting: malloc's large
// blocks, and the stacks of threads that nobody has joined. In a process that was joined late,
// malloc is a pool like the others.
//
// It is split into shards with a lock each. Callers have a ReentrancyGuard, so no signal handler
// comes back in.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "interposer/accounts/sampling.h"
#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger::block_table {

struct Entry {
  uintptr_t address = 0;  // Not 0.
  uint64_t size = 0;
  uint32_t site = 0;
  uint8_t heap = 0;
  Counting counting = Counting::kExact;
};

constexpr uint64_t hash_of(uintptr_t address) { return address * 0x9e3779b97f4a7c15; }

// How many entries have each value in their hash's top bits; one that has overflowed stays so.
// Those bits choose the shard too, so its lock guards these.
inline constinit std::array<std::atomic<uint8_t>, size_t{1} << 16> filter{};
inline std::atomic<uint8_t>& filter_for(uintptr_t address) {
  return filter[hash_of(address) >> 48];
}

// False, without a lock and mostly in one load, for nearly all addresses that are no pool's.
inline bool may_hold(uintptr_t address) {
  return filter_for(address).load(std::memory_order_relaxed) != 0;
}

// There must be none for that heap and address. False when out of memory.
bool insert(const Entry& entry);

// Removes and returns the entry.
std::optional<Entry> take(uint32_t heap, uintptr_t address);

// Removes the entries of a pool that start in `range`. `visit` must not use the table.
void take_all_in(uint32_t heap, Range range, FunctionRef<void(const Entry&)> visit);

// `visit` must not use the table.
void for_each_of_standard_heaps(FunctionRef<void(const Entry&)> visit);

// Those of the other heaps, while the world is stopped. False if a thread was stopped in
// mid-change.
bool for_each(FunctionRef<void(const Entry&)> visit);

// In a forked child. Drops a shard that another thread was changing, and then returns false if a
// pool has lost blocks.
bool recover_after_fork();

}  // namespace heapledger::block_table
