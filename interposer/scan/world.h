// Stopping the other threads and getting their registers, without ptrace.
//
// It uses the signal that glibc reserves for set*id calls, which a program can neither block nor
// handle. A thread that is inside the interposer is asked again until it has come out.
#pragma once

#include <string_view>

#include "interposer/platform/arch.h"
#include "interposer/platform/function_ref.h"
#include "interposer/platform/kernel.h"

namespace heapledger {

struct ThreadState {
  arch::Registers registers{};
  uintptr_t lowest_live_address = 0;  // Of the stack that it runs on.
  uintptr_t control_block = 0;
  Range stack;  // Its own, if known.
  Range signal_stack;
  Range signal_frame;  // With the vector registers, for a thread that was stopped in mid-work.

  // Of the calling thread, at a signal or in a call.
  static ThreadState interrupted(const ucontext_t& context);
  static ThreadState calling(const arch::Registers& registers);
};

namespace world {

inline constexpr int kStopSignal = 33;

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

}  // namespace world
}  // namespace heapledger
