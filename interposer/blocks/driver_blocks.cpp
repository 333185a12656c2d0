#include "interposer/blocks/driver_blocks.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "interposer/accounts/heaps.h"
#include "interposer/platform/buffer.h"
#include "interposer/platform/ordered_map.h"
#include "interposer/process/process.h"

namespace heapledger::driver_blocks {
namespace {

constexpr size_t kRememberedFrees = 1024;

constinit std::array<OrderedMap<Block>, static_cast<size_t>(Kind::kCount)> by_kind
    HEAPLEDGER_GUARDED_BY(driver_lock);
constinit Buffer<Block> freed HEAPLEDGER_GUARDED_BY(driver_lock);  // A ring.
constinit uint64_t free_count HEAPLEDGER_GUARDED_BY(driver_lock) = 0;
constinit std::atomic<uint64_t> last_serial = 0;
constinit std::atomic<uint64_t> last_orphaned_us = 0;
constinit bool has_forgotten = false;

HEAPLEDGER_REQUIRES(driver_lock) OrderedMap<Block>& all_of(Kind kind) {
  return by_kind[static_cast<size_t>(kind)];
}

HEAPLEDGER_REQUIRES(driver_lock) Block* still_there(Kind kind, uintptr_t key, uint64_t serial) {
  Block* block = all_of(kind).find(key);
  return block != nullptr && block->serial == serial ? block : nullptr;
}

HEAPLEDGER_REQUIRES(driver_lock) void remove(SiteCounters& counters, const Block block) {
  all_of(block.kind).erase(block.key);
  if (counters.remove(block.site, {block.size, 1})) heaps::fall(block.heap, {block.size, 1});
  if (has_usable_bytes(block.kind) && freed.resize(kRememberedFrees))
    freed[free_count++ % kRememberedFrees] = block;
}

// `visit` may remove the block.
HEAPLEDGER_REQUIRES(driver_lock) void visit_all(FunctionRef<void(Block&)> visit) {
  for (const OrderedMap<Block>& blocks : by_kind) {
    for (Block* block = blocks.first_from(0); block != nullptr;) {
      const uintptr_t next = block->key + 1;
      visit(*block);
      block = next != 0 ? blocks.first_from(next) : nullptr;
    }
  }
}

}  // namespace

bool has_ever_had_any() { return last_serial.load(std::memory_order_relaxed) != 0; }

bool add(SiteCounters& counters, const Block& block) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (!locked) return false;
  if (const Block* old = all_of(block.kind).find(block.key)) remove(counters, *old);
  Block* added = all_of(block.kind).insert(block.key, block);
  if (added == nullptr) return false;
  added->serial = ++last_serial;
  added->references = 1;
  if (counters.add(block.site, {block.size, 1}) != SiteCounters::kNotCounted)
    heaps::rise(block.heap, {block.size, 1});
  return true;
}

std::optional<Block> find(Kind kind, uintptr_t key) {
  const Locked locked(wiped_at_fork().driver_lock);
  const Block* block = locked ? all_of(kind).find(key) : nullptr;
  return block != nullptr ? std::optional(*block) : std::nullopt;
}

std::optional<Block> holding(uintptr_t address) {
  const Locked locked(wiped_at_fork().driver_lock);
  for (const Kind kind : {Kind::kMemory, Kind::kReservation}) {
    const Block* block = locked ? all_of(kind).last_up_to(address) : nullptr;
    if (block != nullptr && block->bytes().contains(address) && !block->is_leaving &&
        !block->is_orphan) {
      return *block;
    }
  }
  return std::nullopt;
}

std::optional<Block> last_freed(Kind kind, uintptr_t key) {
  const Locked locked(wiped_at_fork().driver_lock);
  for (uint64_t age = 1; locked && age <= std::min(free_count, kRememberedFrees); ++age) {
    const Block& block = freed[(free_count - age) % kRememberedFrees];
    if (block.kind == kind && block.key == key) return block;
  }
  return std::nullopt;
}

std::optional<Block> start_release(Kind kind, uintptr_t key) {
  const Locked locked(wiped_at_fork().driver_lock);
  Block* block = locked ? all_of(kind).find(key) : nullptr;
  if (block == nullptr) return std::nullopt;
  const Block before = *block;
  block->is_leaving = true;
  return before;
}

void finish_release(SiteCounters& counters, const Block& block, uint32_t stack) {
  if (block.site != 0) heaps::prepare_to_fall(block.heap);
  const Locked locked(wiped_at_fork().driver_lock);
  Block* known = locked ? still_there(block.kind, block.key, block.serial) : nullptr;
  if (known == nullptr || --known->references != 0) return;
  if (!known->is_orphan) known->freed_stack = stack;
  remove(counters, *known);
}

void cancel_release(const Block& block) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (Block* known = locked ? still_there(block.kind, block.key, block.serial) : nullptr)
    known->is_leaving = block.is_leaving;
}

void retain(uintptr_t physical) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (Block* block = locked ? all_of(Kind::kPhysical).find(physical) : nullptr) ++block->references;
}

bool map(Range addresses, uintptr_t physical) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (!locked) return false;
  Block* memory = all_of(Kind::kPhysical).find(physical);
  if (memory == nullptr) return true;
  const Block mapping = {.kind = Kind::kMapping,
                         .key = addresses.begin,
                         .size = addresses.size(),
                         .location = memory->location,
                         .serial = memory->serial,
                         .physical = physical};
  OrderedMap<Block>& mappings = all_of(Kind::kMapping);
  if (mappings.find(mapping.key) != nullptr || mappings.insert(mapping.key, mapping) == nullptr)
    return false;
  ++memory->references;
  return true;
}

void unmap(SiteCounters& counters, Range addresses) {
  for (;;) {
    Block memory;
    {
      const Locked locked(wiped_at_fork().driver_lock);
      const Block* mapping = locked ? all_of(Kind::kMapping).first_from(addresses.begin) : nullptr;
      if (mapping == nullptr || !addresses.contains(mapping->key)) return;
      if (const Block* known = still_there(Kind::kPhysical, mapping->physical, mapping->serial))
        memory = *known;
      all_of(Kind::kMapping).erase(mapping->key);
    }
    finish_release(counters, memory, 0);
  }
}

void end_context(uintptr_t context, uint32_t stack) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (!locked || context == 0) return;
  visit_all([&](Block& block) {
    if (block.context != context || block.is_orphan) return;
    block.is_orphan = true;
    block.freed_stack = stack;
    last_orphaned_us = clock_us();
  });
}

uint64_t orphans_since_us() { return last_orphaned_us.load(std::memory_order_relaxed); }

void drop_orphans(SiteCounters& counters) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (!locked) return;
  visit_all([&](Block& block) {
    wiped_at_fork().driver_lock.assume_held();
    if (block.is_orphan) remove(counters, block);
  });
  last_orphaned_us = 0;
}

bool for_each(FunctionRef<void(const Block&)> visit) {
  const Locked locked(wiped_at_fork().driver_lock);
  if (locked) visit_all(visit);
  return static_cast<bool>(locked);
}

bool has_forgotten_any() { return has_forgotten; }

HEAPLEDGER_RUNS_ALONE void forget_all() {
  if (!has_ever_had_any()) return;
  has_forgotten = true;
  by_kind = {};
  freed = {};
  free_count = 0;
  last_orphaned_us = 0;
}

}  // namespace heapledger::driver_blocks
