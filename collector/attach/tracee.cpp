#include "collector/attach/tracee.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "collector/os/signals.h"

namespace heapledger::attach {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;

int event_in(int status) { return status >> 16; }

absl::Status moved_on() { return absl::UnavailableError("the thread has moved on"); }

// All but the first argument, which aarch64 loses.
bool is_same_call(const Wait& wait, const machine::Registers& registers, uint64_t after) {
  machine::SystemCall call = machine::call_in(registers);
  call.arguments[0] = wait.call.arguments[0];
  return call == wait.call && wait.after == after &&
         wait.stack_pointer == machine::stack_pointer(registers);
}

}  // namespace

absl::StatusOr<Tracee> Tracee::stop(const Target& target, pid_t thread,
                                    const std::optional<Wait>& wait, bool may_shorten) {
  if (ptrace(PTRACE_SEIZE, thread, nullptr, PTRACE_O_TRACESYSGOOD) != 0) {
    const bool has_ended =
        errno == ESRCH || ProcessStatus(target.path_of_thread(thread)).text("VmSize").empty();
    return has_ended ? moved_on() : target.ptrace_refusal();
  }
  Tracee tracee(target, thread);
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  absl::Status status = tracee.wait_for_interruption();
  tracee.stopped_since_ = os::Clock::now();
  if (status.ok()) status = tracee.settle_call(wait, may_shorten);
  if (!status.ok()) return status;
  return tracee;
}

Tracee::Tracee(Tracee&& other) noexcept
    : target_(other.target_),
      thread_(std::exchange(other.thread_, 0)),
      new_thread_(std::exchange(other.new_thread_, 0)),
      signal_to_deliver_(other.signal_to_deliver_),
      is_in_call_(other.is_in_call_),
      registers_(other.registers_),
      repeated_call_(other.repeated_call_),
      stopped_since_(other.stopped_since_) {}

Tracee::~Tracee() {
  if (new_thread_ != 0) take_new_thread().IgnoreError();
  if (thread_ == 0 || ptrace(PTRACE_DETACH, thread_, nullptr, signal_to_deliver_) == 0) return;
  waitpid(thread_, nullptr, __WALL | WNOHANG);  // It is dying, and its parent waits for this.
}

absl::StatusOr<int> Tracee::wait_for_stop() {
  const sigset_t child_signal = os::signal_set({SIGCHLD});
  const os::Deadline deadline = os::Clock::now() + std::chrono::seconds(20);
  for (int status = 0; os::Clock::now() < deadline;) {
    const pid_t stopped = waitpid(thread_, &status, __WALL | WNOHANG);
    if (stopped > 0 && WIFSTOPPED(status)) {
      const bool is_signal = event_in(status) == 0 && WSTOPSIG(status) != kCallStop;
      signal_to_deliver_ = is_signal ? WSTOPSIG(status) : 0;
      return status;
    }
    if (stopped != 0) {
      thread_ = 0;
      is_lost_ = true;
      return moved_on();
    }
    const timespec slice = {0, 50'000'000};
    sigtimedwait(&child_signal, nullptr, &slice);
  }
  is_lost_ = true;
  return target_->refusal(
      "a thread of it does not respond; its cgroup may be frozen, or it hangs in the kernel");
}

absl::Status Tracee::wait_for_interruption() {
  const absl::StatusOr<int> status = wait_for_stop();
  if (!status.ok()) return status.status();
  const bool is_ours = event_in(*status) == PTRACE_EVENT_STOP && WSTOPSIG(*status) == SIGTRAP;
  return is_ours && read_registers() ? absl::OkStatus() : moved_on();
}

absl::Status Tracee::settle_call(const std::optional<Wait>& wait, bool may_shorten) {
  const auto find_interruption = [&] {
    return machine::interruption_in(
        registers_, target_->value_at<uint64_t>(machine::program_counter(registers_) - 4));
  };
  const std::optional<machine::Interruption> interruption = find_interruption();
  if (!interruption) return absl::OkStatus();
  const bool is_known = wait && is_same_call(*wait, registers_, interruption->after);
  if (interruption->has_failed) {
    // A descriptor is closed even by a call that fails.
    if (machine::call_in(registers_).number == SYS_close ||
        (!is_known && machine::kLosesFirstArgument))
      return moved_on();
    machine::Registers repeating = registers_;
    machine::ask_for_repeat(repeating, wait ? wait->call.arguments[0] : 0);
    if (!set_registers(repeating)) return moved_on();
    // To stop here was one more sleep.
    if (is_known && may_shorten &&
        ProcessStatus(target_->path_of_thread(thread_)).number("voluntary_ctxt_switches") <=
            wait->sleeps + 1) {
      machine::set_fourth_argument(repeating, shortened(*wait).arguments[3]);
      set_registers(repeating);
    }
  }
  if (!is_known || fitness_in(wait->call) == Fitness::kUnfit) return moved_on();
  const machine::Registers before = machine::before_repeat(registers_);
  repeated_call_ = machine::number_for_repeat(registers_);
  if (!repeated_call_) {
    const absl::StatusOr<Place> place = run_to_call();
    if (!place.ok()) return place.status();
    repeated_call_ = machine::call_in(registers_).number;
    ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr);
    ptrace(PTRACE_CONT, thread_, nullptr, nullptr);
    is_in_call_ = false;
    if (absl::Status status = wait_for_interruption(); !status.ok()) return status;
    if (machine::program_counter(registers_) != machine::program_counter(before) ||
        machine::stack_pointer(registers_) != machine::stack_pointer(before))
      return moved_on();
  }
  registers_ = before;
  return absl::OkStatus();
}

bool Tracee::read_registers() {
  const machine::Bytes set = machine::read_set(thread_, NT_PRSTATUS, sizeof registers_);
  if (set.size() == sizeof registers_) std::memcpy(&registers_, set.data(), set.size());
  return set.size() == sizeof registers_;
}

bool Tracee::set_registers(const machine::Registers& registers) {
  registers_ = registers;
  return machine::write_set(thread_, NT_PRSTATUS, &registers, sizeof registers);
}

uint64_t Tracee::blocked_signals() const {
  uint64_t signals = 0;
  ptrace(PTRACE_GETSIGMASK, thread_, sizeof signals, &signals);
  return signals;
}

void Tracee::block_signals(uint64_t signals) const {
  ptrace(PTRACE_SETSIGMASK, thread_, sizeof signals, &signals);
}

absl::StatusOr<int> Tracee::resume(__ptrace_request how) {
  ptrace(how, thread_, nullptr, signal_to_deliver_);
  absl::StatusOr<int> status = wait_for_stop();
  if (status.ok() && event_in(*status) == PTRACE_EVENT_CLONE) {
    unsigned long thread = 0;
    ptrace(PTRACE_GETEVENTMSG, thread_, nullptr, &thread);
    new_thread_ = static_cast<pid_t>(thread);
  }
  return status;
}

absl::Status Tracee::run_to_signal(int signal) {
  is_in_call_ = false;
  while (signal_to_deliver_ != signal) {
    if (const absl::StatusOr<int> status = resume(PTRACE_CONT); !status.ok())
      return status.status();
  }
  signal_to_deliver_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<Tracee::Place> Tracee::run_to_call() {
  for (;;) {
    const absl::StatusOr<int> status = resume(PTRACE_SYSCALL);
    if (!status.ok()) return status.status();
    if (WSTOPSIG(*status) != kCallStop) continue;
    if (!read_registers()) return moved_on();
    is_in_call_ = !is_in_call_;
    return is_in_call_ ? Place::kEntry : Place::kExit;
  }
}

void Tracee::watch_for_new_thread() const {
  ptrace(PTRACE_SETOPTIONS, thread_, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
}

absl::StatusOr<Tracee> Tracee::take_new_thread() {
  if (new_thread_ == 0)
    return target_->refusal(
        "it may not start another thread; see its ulimit -u and -v, and its cgroup's pids.max");
  Tracee tracee(*target_, std::exchange(new_thread_, 0));
  if (const absl::StatusOr<int> status = tracee.wait_for_stop(); !status.ok())
    return status.status();
  ptrace(PTRACE_SETOPTIONS, tracee.thread_, nullptr, PTRACE_O_TRACESYSGOOD);
  return tracee;
}

}  // namespace heapledger::attach
