// Requests that failed for want of memory: one entry for each stack and heap, with a count. They
// are no findings, since a program may cope with them.
#pragma once

#include <cstdint>
#include <optional>

#include "collector/wire/records.h"

namespace heapledger::shortages {

// Also keeps this moment in the timeline, unless there have been many. With no lock held.
void add(const wire::Site& request, uint64_t bytes);

// Numbered from 1.
uint32_t count();
std::optional<wire::Shortage> get(uint32_t number);

// In a forked child.
void forget_all();

}  // namespace heapledger::shortages
