#include "collector/supervisor/signal_relay.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/os/signals.h"

namespace heapledger::supervisor {
namespace {

bool is_job_control_stop(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool asks_for_an_end(int signal) {
  return signal == SIGINT || signal == SIGQUIT || signal == SIGTERM || signal == SIGHUP;
}

bool has_terminal() {
  return static_cast<bool>(os::Descriptor(open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

bool is_pending(int signal) {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

}  // namespace

absl::StatusOr<SignalRelay> SignalRelay::create(pid_t child,
                                                std::function<bool(pid_t)> is_descendant) {
  SignalRelay relay;
  sigset_t all;
  sigfillset(&all);
  relay.signals_.reset(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!relay.signals_) return os::system_error("cannot watch signals");
  relay.child_ = child;
  relay.is_descendant_ = std::move(is_descendant);
  return relay;
}

void SignalRelay::handle_signals() {
  for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;) {
    check_child();
    if (signal.ssi_signo != SIGCHLD) handle(signal);
  }
  follow_child_into_stop();
}

void SignalRelay::handle(const signalfd_siginfo& signal) {
  const auto number = static_cast<int>(signal.ssi_signo);
  const auto sender = static_cast<pid_t>(signal.ssi_pid);
  if (is_job_control_stop(number)) job_was_told_to_stop_ = true;
  if (number == SIGCONT) job_was_told_to_stop_ = false;
  // Our own failed write, or the program signalling its group or its parent.
  if (signal.ssi_code <= SI_USER && sender != 0 &&
      (sender == getpid() || sender == child_ || is_descendant_(sender))) {
    return;
  }
  if (asks_for_an_end(number)) ++interruptions_;
  if (wait_status_ || reached_child_too(signal)) return;
  if (signal.ssi_code == SI_QUEUE) {
    sigqueue(child_, number, {.sival_ptr = reinterpret_cast<void*>(signal.ssi_ptr)});
  } else {
    kill(child_, number);
  }
}

bool SignalRelay::reached_child_too(const signalfd_siginfo& signal) const {
  const auto number = static_cast<int>(signal.ssi_signo);
  if (number == SIGCONT) return child_stopped_by_ == 0;
  if (signal.ssi_code != SI_KERNEL || getpgid(child_) != getpgrp()) return false;
  // A terminal signals its whole foreground group, but tells only the session's leader of a
  // hang-up.
  if (number == SIGHUP) return getsid(0) != getpid();
  return number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_job_control_stop(number);
}

void SignalRelay::check_child() {
  int status = 0;
  while (!wait_status_ && waitpid(child_, &status, WNOHANG | WUNTRACED | WCONTINUED) == child_) {
    child_stopped_by_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    if (WIFEXITED(status) || WIFSIGNALED(status)) wait_status_ = status;
  }
}

// Whoever stops the program alone continues it alone, and would leave this process stopped for
// ever. So it follows only where a shell is likely to continue the whole job.
void SignalRelay::follow_child_into_stop() {
  const int signal = child_stopped_by_;
  if (signal == 0 || is_pending(SIGCONT)) return;
  if (!job_was_told_to_stop_ && !(is_job_control_stop(signal) && has_terminal())) return;
  job_was_told_to_stop_ = false;
  const os::ScopedSignalMask unblocked(SIG_UNBLOCK, os::signal_set({signal}));
  raise(signal);
}

}  // namespace heapledger::supervisor
