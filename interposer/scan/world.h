// Stopping the other threads and getting their registers, without ptrace.
//
// Each is sent kStopSignal. One that is inside the interposer is asked again until it has come out.
#pragma once

#include <string_view>

#include "interposer/platform/function_ref.h"
#include "interposer/scan/interrupted_call.h"
#include "interposer/scan/thread_state.h"

namespace heapledger::world {

// At exit. A thread pool that its destructor has told to end may still have to free what it holds,
// so threads that can run get about as long as one preemption of this one would have given them.
void let_others_settle();

enum class Afterwards : uint8_t { kEnd, kGoOn };

// One thread at a time. Returns why it failed, or nothing; some threads may be stopped even so.
std::string_view stop(Afterwards afterwards = Afterwards::kEnd);
void for_each_stopped(FunctionRef<void(const ThreadState&)> visit);

// A thread whose system call was interrupted must not see an EINTR that the program never expected.
// It makes the call again, or in a process that is about to end sleeps on for a while.
void resume();

// Gives the signal back, unless a thread has yet to receive it.
void uninstall();

}  // namespace heapledger::world
