#pragma once

#include <cstdint>

#include "interposer/hooks/cuda/api.h"

namespace heapledger::cuda {

// Those of its elements at all levels. The padding is the driver's secret.
uint64_t bytes_of_array(const ArrayShape& shape, uint32_t levels);

}  // namespace heapledger::cuda
