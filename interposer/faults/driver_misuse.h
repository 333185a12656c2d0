// Calls of the CUDA driver that are wrong in themselves. `stack` gives the call's.
#pragma once

#include <cstdint>

#include "collector/wire/records.h"
#include "interposer/blocks/driver_blocks.h"
#include "interposer/platform/function_ref.h"

namespace heapledger::driver_misuse {

// Reports a copy whose `bytes` run past the end of the block that they start in. It reads none of
// them. `side` is kAtCopyFrom or kAtCopyTo.
void check_copy(Range bytes, wire::Noticed side, bool may_be_on_host,
                FunctionRef<uint32_t()> stack);

// For a release of `address`, where no block of that kind starts. Unless the driver has refused it
// too, an address that is not known is taken for one that the program got in some other way.
void report_release(driver_blocks::Kind kind, uintptr_t address, bool was_refused, uint32_t stack);

// For a block that was given to the function that frees another kind.
void report_mismatch(const driver_blocks::Block& block, uint32_t stack);

}  // namespace heapledger::driver_misuse
