// What the lower layers announce. lifecycle/ defines these, and decides what follows from each.
#pragma once

#include <cstdint>

namespace heapledger::events {

// The heap is about to fall from a new peak.
void peak_reached();

// Called now and then by a thread that allocates, in case there is no timer thread.
void time_passed();

// `number` is the finding's. Does not return if the options say to abort.
void finding_made(uint32_t number, bool is_first_of_its_kind);

// The program has just loaded the module, and has had no chance yet to delete its file.
void module_loaded(uint32_t module);

// The module's code has appeared on a stack for the first time since it was loaded.
void module_ran(uint32_t module);

}  // namespace heapledger::events
