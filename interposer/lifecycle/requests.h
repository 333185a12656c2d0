// What a collector asks of a running process: an update, a leak scan, or another mode.
#pragma once

#include "collector/wire/records.h"

namespace heapledger::requests {

// At start-up, and when asked. Threads follow with their next call.
void set_mode(wire::Mode mode);

// A scan stops all of the program's threads, so only the timer thread can make one.
enum class Caller : uint8_t { kTimer, kProgram };

// Answers those that are waiting.
void serve(Caller caller);

}  // namespace heapledger::requests
