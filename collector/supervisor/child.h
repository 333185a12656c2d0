// Starts the program so that it cannot tell that its parent is not the user's shell.
#pragma once

#include <absl/status/statusor.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "collector/os/descriptor.h"

namespace heapledger::supervisor {

// What this process was started with, and changes for its own sake. Children get it back.
struct Inheritance {
  // Notes the state, then blocks every signal and lifts the limit on descriptors. Comes before any
  // descriptor is opened, so that none takes the place of a closed stdin, stdout or stderr.
  static Inheritance take_over();

  sigset_t signal_mask{};
  bool ignores_sigchld = false;
  rlimit descriptor_limit{};
  size_t own_descriptor_limit = 0;
};

// Closes this process's copies of the descriptors that it inherited, except stderr. The other end
// of a pipe then sees it close when the program closes it.
void release_inherited_descriptors();

struct Launch {
  std::string path;
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  // If not -1, these replace stdin, and both stdout and stderr.
  int input = -1;
  int output = -1;
};

// A child that waits before exec, since its ID is needed to prepare the ledger. If it is never
// started, it ends without running anything.
class WaitingChild {
 public:
  static absl::StatusOr<WaitingChild> fork(const Launch& launch, const Inheritance& inheritance);

  WaitingChild(WaitingChild&&) noexcept = default;
  ~WaitingChild();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns 0, after which the caller must wait for the process, or the error of exec.
  int start();

 private:
  WaitingChild(pid_t pid, os::Descriptor channel) : pid_(pid), channel_(std::move(channel)) {}

  pid_t pid_;
  os::Descriptor channel_;
};

}  // namespace heapledger::supervisor
