// A finding in plain words, for a user who has no collector to show it.
#pragma once

#include <cstdint>
#include <string_view>

namespace heapledger {

// To standard error. `ledger` is the file that has the rest.
void print_finding(uint32_t number, std::string_view ledger);

}  // namespace heapledger
