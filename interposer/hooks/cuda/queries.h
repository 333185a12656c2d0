// The only calls of the driver that the program has not made. They just read its records: none
// waits for a device, starts a context or disturbs a stream capture. Without a ReentrancyGuard.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>

#include "interposer/platform/kernel.h"

namespace heapledger::cuda::queries {

// They go to the first driver that is still loaded.
void adopt(const link_map& driver);
void forget_library_at(Range extent);

uintptr_t start_up_code();  // Where cuInit starts.

uintptr_t current_context();  // 0 if there is none.
uint32_t current_device();    // 0 if there is none.
bool uuid_of(uint32_t device, std::array<char, 16>& uuid);
bool primary_context_is_active(uint32_t device);
bool is_capturing(uintptr_t stream);
bool has_block_at(uintptr_t address);
uint64_t size_of_block_at(uintptr_t address);  // 0 if there is none.

}  // namespace heapledger::cuda::queries
