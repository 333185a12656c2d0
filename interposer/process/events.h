// What the lower layers announce. lifecycle/ defines these, and decides what follows from each.
#pragma once

#include <cstdint>

#include "interposer/platform/kernel.h"

namespace heapledger::events {

// That heap is about to fall from a new peak.
void peak_reached(uint32_t heap);

// Called now and then by a thread that allocates, in case there is no timer thread.
void time_passed();

// `number` is the finding's. Does not return if the options say to abort.
void finding_made(uint32_t number, bool is_first_of_its_kind);

// Keeps this moment in the timeline, and returns its time, which is not 0.
uint64_t memory_ran_out();
// The process may not live much longer.
void shortage_stored();

// The program has just loaded the module, and has had no chance yet to delete its file. Unless it
// may have run, nothing has been bound to it yet either.
void module_loaded(uint32_t module, bool may_have_run);

// The loader has unmapped the module that lay there.
void module_unloaded(Range extent);

// The module's code has appeared on a stack for the first time since it was loaded.
void module_ran(uint32_t module);

// The Python interpreter, which is not known to be running, is on the calling thread's stack.
void python_ran();

}  // namespace heapledger::events
