#include "interposer/blocks/block_table.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <span>

#include "interposer/accounts/heaps.h"
#include "interposer/platform/arena.h"
#include "interposer/process/attachment.h"
#include "interposer/process/process.h"

namespace heapledger::block_table {
namespace {

// Open addressing. Removing an entry moves later ones back, so no slot is ever lost.
class alignas(64) Shard {
 public:
  bool insert(const Entry& entry) {
    if (4 * (count_ + 1) > 3 * slots_.size() && !grow()) return false;
    slots_[place_of(entry.heap, entry.address)] = entry;
    ++count_;
    return true;
  }

  std::optional<Entry> take(uint32_t heap, uintptr_t address) {
    if (count_ == 0) return std::nullopt;
    const size_t place = place_of(heap, address);
    return slots_[place].address != 0 ? std::optional(take_at(place)) : std::nullopt;
  }

  void take_if(FunctionRef<bool(const Entry&)> takes) {
    for (size_t place = 0; place < slots_.size(); ++place) {
      while (slots_[place].address != 0 && takes(slots_[place])) take_at(place);
    }
  }

  [[nodiscard]] std::span<const Entry> slots() const { return slots_; }
  void clear() {
    slots_ = {};
    count_ = 0;
  }

  std::atomic<bool> is_changing = false;

 private:
  [[nodiscard]] size_t wrapped(size_t place) const { return place & (slots_.size() - 1); }
  [[nodiscard]] size_t home_of(uintptr_t address) const { return wrapped(hash_of(address) >> 22); }

  // The entry's slot, or the empty one where it belongs.
  [[nodiscard]] size_t place_of(uint32_t heap, uintptr_t address) const {
    size_t place = home_of(address);
    while (slots_[place].address != 0 &&
           (slots_[place].address != address || slots_[place].heap != heap)) {
      place = wrapped(place + 1);
    }
    return place;
  }

  Entry take_at(size_t hole) {
    const Entry taken = slots_[hole];
    for (size_t later = wrapped(hole + 1); slots_[later].address != 0; later = wrapped(later + 1)) {
      if (wrapped(later - home_of(slots_[later].address)) < wrapped(later - hole)) continue;
      slots_[hole] = slots_[later];
      hole = later;
    }
    slots_[hole] = {};
    --count_;
    return taken;
  }

  bool grow() {
    const std::span<Entry> old = slots_;
    const size_t capacity = std::max<size_t>(16, 2 * old.size());
    auto* fresh = arena::allocate_array<Entry>(capacity);
    if (fresh == nullptr) return false;
    slots_ = {fresh, capacity};
    for (const Entry& entry : old) {
      if (entry.address != 0) slots_[place_of(entry.heap, entry.address)] = entry;
    }
    arena::discard(old.data(), old.size_bytes());
    return true;
  }

  std::span<Entry> slots_;
  size_t count_ = 0;
};

// The last is for the standard heaps, and not in the filter.
constinit std::array<Shard, WipedAtFork::kBlockTableShards> shards;
constexpr size_t kPoolShards = shards.size() - 1;
static_assert(std::has_single_bit(kPoolShards));
// For each heap, every bit that is set in any of its addresses.
constinit std::array<std::atomic<uintptr_t>, heaps::kMost + 1> address_bits{};

bool is_pool(uint32_t heap) { return heap > wire::kStandardHeaps.size() || attachment::is_late(); }

void count_in_filter(const Entry& entry, int change) {
  if (!is_pool(entry.heap)) return;
  std::atomic<uint8_t>& count = filter_for(entry.address);
  const uint8_t before = count.load(std::memory_order_relaxed);
  if (before != UINT8_MAX)
    count.store(static_cast<uint8_t>(before + change), std::memory_order_relaxed);
}

size_t shard_for(uint32_t heap, uintptr_t address) {
  return is_pool(heap) ? hash_of(address) >> (64 - std::countr_zero(kPoolShards)) : kPoolShards;
}

// Does nothing if the lock cannot be had.
void change_shard(size_t index, auto change) {
  const Locked locked(wiped_at_fork().block_table_locks[index]);
  if (!locked) return;
  shards[index].is_changing.store(true, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  change(shards[index]);
  shards[index].is_changing.store(false, std::memory_order_release);
}

}  // namespace

bool insert(const Entry& entry) {
  std::atomic<uintptr_t>& bits = address_bits[entry.heap];
  if ((entry.address & ~bits.load(std::memory_order_relaxed)) != 0) bits |= entry.address;
  bool was_inserted = false;
  change_shard(shard_for(entry.heap, entry.address), [&](Shard& shard) {
    was_inserted = shard.insert(entry);
    if (was_inserted) count_in_filter(entry, 1);
  });
  return was_inserted;
}

std::optional<Entry> take(uint32_t heap, uintptr_t address) {
  std::optional<Entry> taken;
  if (is_pool(heap) && !may_hold(address)) return taken;
  change_shard(shard_for(heap, address), [&](Shard& shard) {
    taken = shard.take(heap, address);
    if (taken) count_in_filter(*taken, -1);
  });
  return taken;
}

// A small range is cheaper to try address by address than the table is to read.
void take_all_in(uint32_t heap, Range range, FunctionRef<void(const Entry&)> visit) {
  const uintptr_t bits = address_bits[heap];
  if (bits == 0) return;
  const uintptr_t alignment = bits & (0 - bits);
  if (range.size() / alignment < kPoolShards * shards[0].slots().size()) {
    for (uintptr_t at = align_up(range.begin, alignment); range.contains(at); at += alignment) {
      if (const auto entry = take(heap, at)) visit(*entry);
    }
    return;
  }
  const auto takes = [&](const Entry& entry) {
    if (entry.heap != heap || !range.contains(entry.address)) return false;
    count_in_filter(entry, -1);
    visit(entry);
    return true;
  };
  for (size_t index = 0; index < kPoolShards; ++index) {
    change_shard(index, [&](Shard& shard) { shard.take_if(takes); });
  }
}

void for_each_of_standard_heaps(FunctionRef<void(const Entry&)> visit) {
  const Locked locked(wiped_at_fork().block_table_locks[kPoolShards]);
  if (!locked) return;
  for (const Entry& entry : shards[kPoolShards].slots()) {
    if (entry.address != 0) visit(entry);
  }
}

bool for_each(FunctionRef<void(const Entry&)> visit) {
  for (const Shard& shard : std::span(shards).first(kPoolShards)) {
    if (shard.is_changing) return false;
    for (const Entry& entry : shard.slots()) {
      if (entry.address != 0) visit(entry);
    }
  }
  return true;
}

bool recover_after_fork() {
  bool is_whole = true;
  for (Shard& shard : shards) {
    if (!shard.is_changing.exchange(false)) continue;
    shard.clear();
    is_whole &= &shard == &shards[kPoolShards];
  }
  return is_whole;
}

}  // namespace heapledger::block_table
