// The process's side of `heapledger attach` (collector/wire/attach.h).
//
// A process that was preloaded just gets a guest's stream. Any other is joined late: the hooks go
// in, and when the guest has gone they come out and everything is forgotten. Both need the loader's
// lock, which the timer thread cannot take. So a process with threads has a keeper, a thread of
// libc's that waits for the end. One without stays so, and leaves in its next call of malloc or
// free, as does a forked child.
#pragma once

#include "interposer/lifecycle/resident_watch.h"
#include "interposer/process/attachment.h"

namespace heapledger::attach {

// wire::kAttachFunction
void accept_invitation(int socket, bool may_stay);

// For the timer thread. Ends the guest's stream if that is due, and then returns false if the
// thread was there only for that.
bool tend(ResidentWatch& resident_watch);

void try_to_leave();

// In a process that was joined late, and outside a Visit.
inline void leave_if_due() {
  if (attachment::gate->stage.load(std::memory_order_relaxed) == attachment::Stage::kOver)
      [[unlikely]] {
    try_to_leave();
  }
}

// The same, before the program forbids itself system calls. Returns when we are gone.
void leave_before_sandbox();

// In a forked child of a preloaded process.
void forget_guest();

}  // namespace heapledger::attach
