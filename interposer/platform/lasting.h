// Starting over. When a recording by `heapledger attach` ends, the library stays loaded, and all of
// its variables and memory go back to what they were before its first call. So no other file needs
// a way to forget, and the next recording is like the first.
#pragma once

// For the few variables that outlast that.
#define HEAPLEDGER_LASTING [[gnu::section("heapledger_lasting")]]

namespace heapledger::lasting {

// Before any other variable has changed. False when out of memory.
bool remember_first_state();

// Other threads may still read variables meanwhile, but must follow no pointer that they find.
void return_to_first_state();

}  // namespace heapledger::lasting
