// The names of Python's functions and variables, which no file's symbols would give later.
#pragma once

#include <cstdint>
#include <string_view>

namespace heapledger::names {

// The same number for the same text; 0 when out of memory. Under the tables lock.
uint32_t number_of(std::string_view text);

// Numbered from 1. Any thread may read them at any time.
uint32_t count();
std::string_view get(uint32_t number);

}  // namespace heapledger::names
