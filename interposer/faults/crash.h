// Explaining a crash.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace heapledger::crash {

bool is_crash_signal(int signal);

// Whether the signal is a fault on one of our guard pages.
bool hit_guard_page(int signal, const siginfo_t& info);

// Makes findings of the damaged blocks, which may be the cause, and then of the crash itself. For
// one thread at a time, on a stack with room to spare.
void report(int signal, const siginfo_t& info, const ucontext_t& context);

}  // namespace heapledger::crash
