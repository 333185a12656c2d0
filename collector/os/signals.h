#pragma once

#include <csignal>
#include <initializer_list>

namespace heapledger::os {

inline sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

// Changes the calling thread's signal mask for as long as it lives. `how` is as for sigprocmask.
class ScopedSignalMask {
 public:
  ScopedSignalMask(int how, const sigset_t& signals) { pthread_sigmask(how, &signals, &before_); }
  ScopedSignalMask(const ScopedSignalMask&) = delete;
  ScopedSignalMask& operator=(const ScopedSignalMask&) = delete;
  ~ScopedSignalMask() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace heapledger::os
