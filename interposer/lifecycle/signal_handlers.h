// Our handlers for the signals that end a process, and hiding them from the program.
//
// Ours stands in only where the action is the default one. A handler of the program's own is
// installed as it is, unless we must look first: at a fault when there are guard pages, and at a
// crash that the process may not survive although it is handled.
#pragma once

#include <csignal>

namespace heapledger::signal_handlers {

void install();
void uninstall();

// Call before the program sets an alternate stack, which may be tiny or go stale.
void keep_off_programs_stacks();

// Call after the program may have changed the signal's action.
void take_over(int signal);

// Turns an action that the kernel has returned into the one that the program believes it has.
void hide(int signal, struct sigaction& action);

// Whether our handler would end the process on this signal.
bool is_fatal(int signal);

// Sends the signal to the calling thread, with its original cause if that is given.
void raise_with_default_action(int signal, siginfo_t* cause);

}  // namespace heapledger::signal_handlers
