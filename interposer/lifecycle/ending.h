// The ways in which a process ends, and the last checks and records for each.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <string_view>

#include "interposer/platform/arch.h"
#include "interposer/scan/thread_state.h"

namespace heapledger::ending {

// The program has called exit. The frames further in than `registers` hold only stale words.
void exit_was_called(const arch::Registers& registers);

// The calling thread as a leak scan should see it. `registers` are the handler's own.
ThreadState state_in_exit_handler(const arch::Registers& registers);

// These return once all is sent, and the process is to end at once.
void after_exit_handlers(int status);
void by_exit(int status);
void without_scan(int status, std::string_view reason);

// These make the signal's default action happen: at once, or when the handler returns.
void by_signal(int signal, siginfo_t& info, ucontext_t& context);
[[noreturn]] void by_abort();

// For a call that ends the process if it succeeds.
class Attempt {
 public:
  static Attempt to_exec(std::string_view program);
  static Attempt to_exit();
  static Attempt to_be_killed();
  // The process has gone on.
  ~Attempt();
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

 private:
  Attempt() = default;
};

// The program is about to forbid itself system calls that we cannot do without.
void before_sandbox();

// Whether a crash is being reported, after which the process dies of its own signal.
bool is_crashing();

// In a forked child.
void forget();

}  // namespace heapledger::ending
