// Keeping our descriptors out of the program's way.
#pragma once

#include "interposer/platform/function_ref.h"

namespace heapledger::descriptors {

// Whether the program must be told that this descriptor is not open.
bool is_hidden(int descriptor);

// Call before the program puts a file at this number.
void vacate(int descriptor);

// Calls `close` for the parts of an inclusive range that are not ours, up to the first failure.
int close_around(unsigned first, unsigned last, FunctionRef<int(unsigned, unsigned)> close);

}  // namespace heapledger::descriptors
