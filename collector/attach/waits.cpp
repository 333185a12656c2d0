#include "collector/attach/waits.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <sstream>
#include <thread>

namespace heapledger::attach {
namespace {

constexpr size_t kEpollTimeout = 3;

bool is_epoll(long number) {
#ifdef SYS_epoll_wait
  if (number == SYS_epoll_wait) return true;
#endif
  return number == SYS_epoll_pwait;
}

int epoll_timeout_ms(const machine::SystemCall& call) {
  return is_epoll(call.number) ? static_cast<int>(call.arguments[kEpollTimeout]) : -1;
}

// When it last ran, in milliseconds on the scheduler's clock of its processor; 0 if unknown.
double last_run_ms(const std::string& folder) {
  const std::string text = os::read_start(folder + "/sched", 1024);
  const size_t colon = text.find(':', text.find("\nse.exec_start"));
  return colon == std::string::npos ? 0 : std::strtod(&text[colon + 1], nullptr);
}

int last_processor(const std::string& folder) {
  constexpr int kProcessorField = 39;  // As proc(5) numbers them.
  const std::string text = os::read_start(folder + "/stat", 4096);
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  std::string field;
  for (int number = 3; number < kProcessorField; ++number) fields >> field;
  int processor = -1;
  return fields >> processor && processor < CPU_SETSIZE ? processor : -1;
}

}  // namespace

Fitness fitness_in(const machine::SystemCall& call) {
  constexpr long kEpollPwait2 = 441;
  const auto [first, second, third, fourth, fifth, sixth] = call.arguments;
  if (is_epoll(call.number)) return Fitness::kRepeated;
  switch (call.number) {
    case SYS_futex: {
      const int operation = static_cast<int>(second) & FUTEX_CMD_MASK;
      const bool is_for_lock = operation == FUTEX_WAIT && static_cast<int>(third) == 2;
      return !is_for_lock && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
                 ? Fitness::kUnnoticed
                 : Fitness::kUnfit;
    }
#ifdef SYS_poll
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
    case SYS_flock:
    case SYS_fcntl:
      return Fitness::kUnnoticed;
    case SYS_rt_sigtimedwait:
      return third == 0 ? Fitness::kRepeated : Fitness::kDelayed;
    case kEpollPwait2:
    case SYS_semtimedop:
      return fourth == 0 ? Fitness::kRepeated : Fitness::kDelayed;
    case SYS_recvfrom:
      return (fourth & MSG_WAITALL) == 0 ? Fitness::kDelayed : Fitness::kUnfit;
    case SYS_recvmsg:
      return (third & MSG_WAITALL) == 0 ? Fitness::kDelayed : Fitness::kUnfit;
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_openat:
    case SYS_semop:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
      return Fitness::kDelayed;
    default:
      return Fitness::kUnfit;
  }
}

Look look_at(const Target& target, pid_t thread) {
  const ProcessStatus status(target.path_of_thread(thread));
  const std::string text = os::read_start(target.path_of_thread(thread, "/syscall"), 256);
  if (text.starts_with("running") || status.text("State").starts_with('R'))
    return {Fitness::kRunning};
  Wait wait;
  wait.sleeps = status.number("voluntary_ctxt_switches");
  std::istringstream fields(text);
  fields >> wait.call.number >> std::hex;
  for (uint64_t& argument : wait.call.arguments) fields >> argument;
  fields >> wait.stack_pointer >> wait.after;
  if (!fields || !status.text("State").starts_with('S')) return {};
  return {fitness_in(wait.call), wait};
}

// The kernel does not say when a wait began, but when the thread last ran. Each processor has a
// clock of its own for that, which we read by running there.
void measure(const Target& target, pid_t thread, Wait& wait) {
  const std::string folder = target.path_of_thread(thread);
  const int processor = epoll_timeout_ms(wait.call) > 0 ? last_processor(folder) : -1;
  if (processor < 0) return;
  const double then_ms = last_run_ms(folder);
  std::thread([&] {
    cpu_set_t only{};
    CPU_SET(processor, &only);
    if (then_ms == 0 || sched_setaffinity(0, sizeof only, &only) != 0) return;
    std::this_thread::sleep_for(std::chrono::microseconds(1));
    const double waited_ms = std::max(last_run_ms("/proc/thread-self") - then_ms, 0.0);
    wait.so_far = std::chrono::microseconds(static_cast<int64_t>(waited_ms * 1000));
  }).join();
}

machine::SystemCall shortened(const Wait& wait) {
  machine::SystemCall call = wait.call;
  if (const int64_t timeout_ms = epoll_timeout_ms(call); timeout_ms > 0)
    call.arguments[kEpollTimeout] = std::max<int64_t>(timeout_ms - wait.so_far.count() / 1000, 1);
  return call;
}

}  // namespace heapledger::attach
