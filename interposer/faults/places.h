// What lies at an address that the program should not have used.
#pragma once

#include <cstdint>

#include "collector/wire/records.h"
#include "interposer/blocks/block.h"

namespace heapledger {

struct Located {
  wire::Place place = wire::Place::kUnknown;
  Block block;  // For the places that have one.
  uint32_t freed_stack = 0;
};

// `reach` is how far outside a block an address may be and still be said to lie next to it.
Located locate(uintptr_t address, size_t reach);

// The live block that `address` lies in, or one whose `user` is 0. Quicker than locate(), because
// it trusts the header.
Block live_block_holding(uintptr_t address);

// Sets the address, the place and what is known of the block.
void describe_place(wire::Finding& facts, uintptr_t address, const Located& located);

}  // namespace heapledger
