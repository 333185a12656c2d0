// The hidden thread that sends updates and sweeps canaries. Everything works without it, only
// later.
//
// It is made with a raw clone and blocks all signals. libc does not know it, so the program stays
// single-threaded as far as libc is concerned, set*id calls are not repeated on it, and it does not
// keep the process alive when the program's last thread has left.
#pragma once

#include <atomic>
#include <cstdint>

namespace heapledger::timer {

void start();
void start_in_child();
// Even if the options are against it. It then ends with the guest's stream. False if it cannot.
bool start_for_guest();
bool is_running();
void wake();
// For long work on the thread: a futex that is set when it should end.
const std::atomic<uint32_t>& stop_request();

// For good.
void stop();

// Ends the thread for its lifetime, for calls that the kernel refuses to a process with several
// threads or applies to one thread only. The new thread has the caller's credentials.
class StepAside {
 public:
  StepAside();
  ~StepAside();
  StepAside(const StepAside&) = delete;
  StepAside& operator=(const StepAside&) = delete;

  // Whether the thread is gone, and no other has it step aside meanwhile.
  explicit operator bool() const { return holds_lock_ && !is_running(); }

 private:
  bool holds_lock_ = false;
};

}  // namespace heapledger::timer
