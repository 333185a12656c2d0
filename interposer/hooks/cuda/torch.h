// The blocks of PyTorch's allocators on CUDA devices. The caching one reports each to its profiler,
// whether or not that runs. The cudaMallocAsync one reports nothing, and asks the driver for each.
#pragma once

#include "interposer/hooks/cuda/call.h"

namespace heapledger::cuda::torch {

// For the latter. Without a ReentrancyGuard.
void add_if_its_own(const driver_blocks::Block& block);
void remove_if_its_own(const driver_blocks::Block& block);

}  // namespace heapledger::cuda::torch
