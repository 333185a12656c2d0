#include "interposer/process/events.h"

namespace heapledger::events {

void peak_reached(uint32_t /*heap*/) {}
void time_passed() {}
void finding_made(uint32_t /*number*/, bool /*is_first_of_its_kind*/) {}
uint64_t memory_ran_out() { return 1; }
void shortage_stored() {}
void module_loaded(uint32_t /*module*/, bool /*may_have_run*/) {}
void module_unloaded(Range /*extent*/) {}
void module_ran(uint32_t /*module*/) {}
void python_ran() {}

}  // namespace heapledger::events
