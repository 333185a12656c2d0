// What all calls that make or free a block of the driver's have in common. The two watchers make
// the call.
#pragma once

#include <optional>

#include "interposer/hooks/cuda/call.h"

namespace heapledger::cuda {

using DriverBlock = driver_blocks::Block;

// `describe` runs afterwards, if the call has succeeded or has failed for want of memory. It may
// query the driver, and gives the kind, size, location and context; or nothing, for no block.
void watch_allocation(Call& call,
                      FunctionRef<std::optional<DriverBlock>(bool has_succeeded)> describe);

// The key is the first argument. `takes` says which blocks of that kind the function is for.
enum class Takes : uint8_t { kAll, kPinned, kUnpinned };
void watch_release(Call& call, driver_blocks::Kind kind, Takes takes = Takes::kAll);

// For what holds no memory itself.
void remember(const DriverBlock& block);
std::optional<DriverBlock> recall(driver_blocks::Kind kind, uintptr_t key);

// A graph's memory is made and freed anew at each launch, without a call.
void note_graph_memory();

}  // namespace heapledger::cuda
