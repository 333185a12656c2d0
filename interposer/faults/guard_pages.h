// Blocks that lie against a closed page, and whose pages are all closed once they are freed. The
// rest of their pages, which includes the slack that alignment leaves, is filled with a canary.
#pragma once

#include <cstddef>
#include <cstdint>

#include "interposer/faults/findings.h"
#include "interposer/heap/records.h"

namespace heapledger::guard_pages {

// The block is zeroed and has a record. Returns 0 if the caller must make do with canaries.
uintptr_t allocate(size_t size, size_t alignment, Tag tag);

// Checks the canaries of a live guarded block.
void check(uintptr_t user, findings::Occasion occasion);

void release(uintptr_t user, uint32_t freed_stack);

// If a fault at `address` hit one of our closed pages, reports it. `access` says whether it was a
// read or a write, and from which stack.
bool report_fault(uintptr_t address, findings::Occasion access);
bool covers(uintptr_t address);

}  // namespace heapledger::guard_pages
