// The moment at which the interpreter starts to take itself apart, after the program's atexit
// functions. Nothing announces it, so it is noticed at the first memory that is given back.
//
// Until then all that Python keeps is reachable, and has its holders. Afterwards it drops objects
// by design, and frees the frames of daemon threads while they run.
#pragma once

#include <cstdint>

#include "interposer/python/interpreter.h"

namespace heapledger::hooks::python_shutdown {

// When the interpreter has been adopted.
void prepare();

using Question = int();
inline constinit Question* is_finalizing = nullptr;
inline bool has_begun() { return is_finalizing() != 0; }
bool has_main_interpreter();

enum class Caller : uint8_t { kAny, kHoldsGil };

void notice(Caller caller);

// Before anything is freed or a thread ends, and without a ReentrancyGuard.
inline void check(Caller caller) {
  if (has_begun()) [[unlikely]] {
    notice(caller);
  }
}

// The interpreter has been started again.
void note_restart();

}  // namespace heapledger::hooks::python_shutdown
