// Bounds what a service pays, in sample mode, for stacks that never come again, as a recursive
// parser's do. Once samples have used up an allowance of frames, a stack is stored whole only when
// it comes a second time. All of this is under the tables lock.
#pragma once

#include <cstdint>

#include "interposer/stack/unwinder.h"

namespace heapledger::rare_stacks {

// For the nodes that a sample has added to the tree.
void charge(uint32_t nodes);

// Whether the stack with this key is to be stored whole.
bool admits(uint64_t key);

// In its place: the innermost frames of the stack last captured, called from an unknown one.
uint32_t stump_of(const Unwinder& unwinder);

}  // namespace heapledger::rare_stacks
