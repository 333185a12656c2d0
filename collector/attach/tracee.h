// One thread under ptrace. Whenever this process dies, the kernel lets the thread go on from where
// it is, so it is sound after every step here.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <chrono>
#include <optional>

#include "collector/attach/machine.h"
#include "collector/attach/target.h"
#include "collector/attach/waits.h"
#include "collector/os/timed_socket.h"

namespace heapledger::attach {

// SIGCHLD must be blocked and not ignored. Unavailable means that another try may do better.
class Tracee {
 public:
  // Stops the thread, and undoes what that does to a system call. `wait` is what it was last seen
  // in. Its timeout is shortened only if `may_shorten`.
  static absl::StatusOr<Tracee> stop(const Target& target, pid_t thread,
                                     const std::optional<Wait>& wait, bool may_shorten);

  Tracee(Tracee&& other) noexcept;
  // Lets it go on.
  ~Tracee();

  [[nodiscard]] pid_t id() const { return thread_; }
  [[nodiscard]] os::Clock::time_point stopped_since() const { return stopped_since_; }
  // At the last stop, but before a call that it will make again.
  [[nodiscard]] const machine::Registers& registers() const { return registers_; }
  // If it has such a call: the number under which the kernel would go on with it.
  [[nodiscard]] std::optional<long> repeated_call() const { return repeated_call_; }

  bool set_registers(const machine::Registers& registers);
  [[nodiscard]] uint64_t blocked_signals() const;
  void block_signals(uint64_t signals) const;

  enum class Place : uint8_t { kEntry, kExit };
  // To the next entry or exit of a system call, whose registers it then has.
  absl::StatusOr<Place> run_to_call();

  // Until it is about to take that signal, which it then does not get.
  absl::Status run_to_signal(int signal);

  // It has ended, or does not stop any more.
  [[nodiscard]] bool is_lost() const { return is_lost_; }

  // For one that it starts under run_to_call().
  void watch_for_new_thread() const;
  absl::StatusOr<Tracee> take_new_thread();

 private:
  Tracee(const Target& target, pid_t thread) : target_(&target), thread_(thread) {}

  // Returns the wait status.
  absl::StatusOr<int> wait_for_stop();
  absl::Status wait_for_interruption();
  absl::StatusOr<int> resume(__ptrace_request how);
  bool read_registers();
  absl::Status settle_call(const std::optional<Wait>& wait, bool may_shorten);

  const Target* target_;
  pid_t thread_;
  pid_t new_thread_ = 0;
  int signal_to_deliver_ = 0;
  bool is_in_call_ = false;
  bool is_lost_ = false;
  machine::Registers registers_{};
  std::optional<long> repeated_call_;
  os::Clock::time_point stopped_since_ = os::Clock::now();
};

}  // namespace heapledger::attach
