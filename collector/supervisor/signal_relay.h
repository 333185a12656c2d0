// Makes this process stand for the program: signals sent to it reach the program once, and it stops
// when the program stops, so that the shell's job control works.
#pragma once

#include <absl/status/statusor.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#include <functional>
#include <optional>

#include "collector/os/descriptor.h"

namespace heapledger::supervisor {

class SignalRelay {
 public:
  // Every signal must be blocked. `is_descendant` tells the program's own processes.
  static absl::StatusOr<SignalRelay> create(pid_t child, std::function<bool(pid_t)> is_descendant);

  // Readable when handle_signals() has work.
  [[nodiscard]] int fd() const { return signals_.get(); }
  void handle_signals();

  // The status from waitpid, once the program has ended.
  [[nodiscard]] const std::optional<int>& wait_status() const { return wait_status_; }
  // How often someone other than the program asked for an end, as with Ctrl-C or SIGTERM.
  [[nodiscard]] int interruptions() const { return interruptions_; }

 private:
  SignalRelay() = default;
  void handle(const signalfd_siginfo& signal);
  [[nodiscard]] bool reached_child_too(const signalfd_siginfo& signal) const;
  void check_child();
  void follow_child_into_stop();

  os::Descriptor signals_;
  pid_t child_ = 0;
  std::function<bool(pid_t)> is_descendant_;
  std::optional<int> wait_status_;
  int child_stopped_by_ = 0;
  bool job_was_told_to_stop_ = false;
  int interruptions_ = 0;
};

}  // namespace heapledger::supervisor
