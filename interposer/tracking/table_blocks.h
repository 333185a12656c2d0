// Counting the blocks of a heap whose allocator we only watch. This is all that a new heap's hooks
// need. Taking a Thread shows that the caller has a ReentrancyGuard.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "interposer/blocks/block_table.h"
#include "interposer/threads/sites.h"

namespace heapledger::table_blocks {

enum class InSampleMode : uint8_t { kSampled, kExact };

// After the allocator has made the block. One that was at the same address counts as freed.
void allocated(Thread& thread, SiteKind kind, Range block, const arch::Frame& caller,
               InSampleMode policy = InSampleMode::kSampled);
inline void allocated(Thread& thread, uint32_t heap, Range block, const arch::Frame& caller,
                      InSampleMode policy = InSampleMode::kSampled) {
  allocated(thread, {wire::Entry::kPool, heap}, block, caller, policy);
}

// The same for one whose site is known, and whose address is not in the table.
void enter(Thread& thread, const block_table::Entry& entry);

// Before the allocator takes it back, since another thread may get its address at once. An unknown
// address is ignored.
std::optional<block_table::Entry> freed(Thread& thread, uint32_t heap, uintptr_t address);

// The same for all that start in `range`.
void freed_all_in(Thread& thread, uint32_t heap, Range range);

// Takes back a freed() whose call has failed.
void kept(Thread& thread, const block_table::Entry& entry);

}  // namespace heapledger::table_blocks
