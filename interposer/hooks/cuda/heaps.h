// The heaps of CUDA. Each is declared when its first block comes.
#pragma once

#include <cstdint>

#include "interposer/blocks/driver_blocks.h"

namespace heapledger::cuda {

// These are 0 if there is no room for it, which a note then says. Call them without a
// ReentrancyGuard: the first asks the driver which device that is.
uint32_t heap_at(driver_blocks::Location location);
uint32_t torch_heap_on(uint32_t device);
uint32_t heap_of_handles();

// From now on these heaps are partial, and a free that they do not know is no finding.
void note_missed_call();
bool has_missed_calls();

}  // namespace heapledger::cuda
