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

  // Of the calling thread, at a signal or in a call.
  static ThreadState interrupted(const ucontext_t& context);
  static ThreadState calling(const arch::Registers& registers);
};

namespace world {

inline constexpr int kStopSignal = 33;

// Once in a process. Returns why it failed, or nothing; some threads may be stopped even so.
std::string_view stop();
void for_each_stopped(FunctionRef<void(const ThreadState&)> visit);

// For a process that is about to exit. A thread whose system call was interrupted sleeps on for a
// while, since it would otherwise see an EINTR that the program never expected.
void resume();

}  // namespace world
}  // namespace heapledger
