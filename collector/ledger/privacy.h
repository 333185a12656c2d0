#pragma once

#include "collector/ledger/ledger.h"

namespace heapledger::ledger {

// Takes out what may be secret: arguments, which become "...", and what was read from the heap.
// A Python script that was run stays, and so does the choice of a GoogleTest.
void remove_private_parts(Process& process);

}  // namespace heapledger::ledger
