// Contexts, whose end frees blocks without a call for each.
#pragma once

#include <cstdint>

namespace heapledger::cuda {

// What driver_blocks::Block::context is for a block that is made now, on that device.
uintptr_t owning_context(uint32_t current_device);

}  // namespace heapledger::cuda
