// Hides a pause from a thread that was waiting in the kernel. A signal handler makes sleep, poll,
// epoll_wait and their like fail with EINTR whatever its flags, and a program without handlers of
// its own need not expect that.
#pragma once

#include <ucontext.h>

#include <cstdint>

#include "interposer/platform/arch.h"

namespace heapledger {

class InterruptedCall {
 public:
  // What the thread is waiting in, if anything. Just before it is signalled.
  static InterruptedCall of_thread(int tid);

  // First in that thread's handler. Where registers cannot tell two calls apart that differ only in
  // their first argument, it forgets the call if the thread has gone on to wait again.
  [[nodiscard]] InterruptedCall confirmed() const;

  // Last in that thread's handler: makes the call again if the signal has ended it. A time limit
  // that the kernel does not count down in the caller's memory starts anew.
  void repeat_in(ucontext_t& context) const;

 private:
  arch::SystemCall call_;
  uintptr_t pc_ = 0;
  uint64_t waits_ = 0;
};

}  // namespace heapledger
