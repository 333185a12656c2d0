#include "interposer/scan/world.h"

#include <array>
#include <atomic>
#include <bit>

#include "interposer/elf/link_chain.h"
#include "interposer/platform/file.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/attachment.h"
#include "interposer/process/process.h"
#include "interposer/scan/signal_stacks.h"
#include "interposer/threads/thread.h"

namespace heapledger::world {
namespace {

constexpr uint64_t kWaitForBusyThreads = 300 * kMillisecond;
constexpr uint64_t kWaitForAnyProgress = 3 * kSecond;

// exec discards a pending signal with this code. With any other, it would kill the new program.
constexpr int kStopCode = SI_TIMER;

struct Question {
  uint32_t pause;
  uint32_t other;
};

enum class Status : uint8_t { kToAsk, kAsked, kStopped, kGone };

struct Other {
  int tid = 0;
  Status status = Status::kToAsk;
  Thread* thread = nullptr;
  ThreadState state;
  InterruptedCall call;
};

struct KernelAction {
  void (*handler)(int, siginfo_t*, void*) = nullptr;
  unsigned long flags = 0;
  void (*restorer)() = nullptr;
  SignalSet mask = 0;
};

constinit StableVector<Other, 8, 20> others;
constinit WordMap known_tids;
constinit WordMap thread_by_tid;
constinit bool handler_is_on_signal_stack = false;
HEAPLEDGER_LASTING constinit KernelAction libc_action;
HEAPLEDGER_LASTING constinit bool signal_may_be_pending = false;
constinit std::atomic<uint32_t> pause_number = 0;  // Odd while the world is stopped.
constinit std::atomic<bool> goes_on = false;
constinit std::atomic<uint32_t> answers = 0;
constinit std::atomic<bool> stop_even_if_busy = false;

std::atomic_ref<Status> status_of(Other& other) { return std::atomic_ref(other.status); }

// Not through the thread-local variable, which the threads of a pure Go program lack.
Thread* thread_with_id(int tid) {
  Thread* found = nullptr;
  for (Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    if (thread->tid == tid && (found == nullptr || found->is_ending)) found = thread;
  }
  return found;
}

// To ask such a thread again would only hand it an EINTR. One that waits for a lock of ours expects
// that, and may hold another.
bool waits_in_allocator(const ucontext_t& context) {
  return arch::interrupted_a_system_call(context) &&
         elf::object_with_code_at(arch::interrupted_frame(context).pc) != &elf::interposer();
}

void on_stop_signal(int signal, siginfo_t* info, void* held_context) {
  if (info->si_code != kStopCode) {
    if ((libc_action.flags & SA_SIGINFO) != 0) libc_action.handler(signal, info, held_context);
    return;
  }
  auto& context = *static_cast<ucontext_t*>(held_context);
  const auto question = std::bit_cast<Question>(info->si_value);
  const attachment::Visit visit;
  if (!visit || question.pause != pause_number) {
    InterruptedCall().repeat_in(context);  // That pause has ended without this thread.
    return;
  }
  Other& other = others[question.other];
  const bool will_go_on = goes_on;
  const InterruptedCall call = other.call.confirmed();
  Thread* thread = other.thread != nullptr ? other.thread : thread_with_id(other.tid);
  const bool declines =
      thread != nullptr && thread->is_busy && !stop_even_if_busy && !waits_in_allocator(context);
  if (declines) {
    thread->owes_stop = true;
    thread->epoch = Thread::kNoEpoch;
  } else {
    other.state = ThreadState::interrupted(context, thread);
  }
  status_of(other) = declines ? Status::kToAsk : Status::kStopped;
  ++answers;
  futex_wake(answers);
  if (declines) return;
  while (pause_number == question.pause) futex_wait(pause_number, question.pause, kSecond);
  if (will_go_on) {
    call.repeat_in(context);
  } else if (arch::interrupted_a_system_call(context)) {
    sleep_us(10 * kSecond);
  }
}

bool install_handler(bool on_signal_stack) {
  constexpr unsigned long kHasRestorer = 0x04000000;
  const unsigned long on_stack = on_signal_stack ? SA_ONSTACK : 0;
  const KernelAction ours = {on_stop_signal, SA_SIGINFO | SA_RESTART | on_stack | kHasRestorer,
                             arch::heapledger_signal_return, ~SignalSet{0}};
  KernelAction before;
  if (kernel(SYS_rt_sigaction, kStopSignal, &ours, &before, sizeof(SignalSet)) != 0) return false;
  if (before.handler != on_stop_signal) libc_action = before;
  handler_is_on_signal_stack = on_signal_stack;
  return true;
}

// Visits the other threads until `visit` returns false. False then, or if they cannot be listed.
bool for_each_other_thread(FunctionRef<bool(int tid)> visit) {
  const int self = thread_id();
  return for_each_number_in("/proc/self/task", [&](int tid) { return tid == self || visit(tid); });
}

// Returns how many are new, or -1.
int list_threads(bool first_thread_ended) {
  for (Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    if (thread->tid > 0 && !thread->is_ending) thread_by_tid.set(thread->tid, address_of(thread));
  }
  int added = 0;
  const bool is_complete = for_each_other_thread([&](int tid) {
    if (known_tids.find(static_cast<uint64_t>(tid)) != 0) return true;
    known_tids.set(static_cast<uint64_t>(tid), 1);
    if (tid == process_id() && first_thread_ended) return true;
    Other other;
    other.tid = tid;
    other.thread = pointer_to<Thread>(thread_by_tid.find(tid));
    ++added;
    return others.append(other) != 0;
  });
  return is_complete ? added : -1;
}

bool status_has(int tid, std::string_view words) {
  Text<64> path;
  path << "/proc/self/task/" << tid << "/stat";
  std::array<char, 128> scratch;
  const File file(path.c_str());
  return read_start(file.descriptor(), scratch).find(words) != std::string_view::npos;
}

// Such as io_uring's, which never run the program's code and take no signals.
bool is_kernel_worker_or_ended(int tid) {
  return !thread_exists(tid) || status_has(tid, "(iou-") || status_has(tid, ") Z ");
}

uint64_t processor_time_of_others() {
  return clock_us(CLOCK_PROCESS_CPUTIME_ID) - clock_us(CLOCK_THREAD_CPUTIME_ID);
}

// Which stack a handler runs on is a setting of the whole process. A thread that needs the other
// one has to wait until all who were asked have answered.
void ask(uint32_t number, bool& any_is_asked) {
  Other& other = others[number];
  const bool has_signal_stack =
      other.thread != nullptr && other.thread->facts.programs_signal_stack.size() != 0;
  // A call that is made again would read its timeout from a Thread that may be gone by then.
  Thread* timekeeper = attachment::is_late() ? nullptr : other.thread;
  if (goes_on || has_signal_stack) other.call = InterruptedCall::of_thread(other.tid, timekeeper);
  const bool on_signal_stack =
      !has_signal_stack ||
      signal_stacks::is_the_safer_place(other.thread->facts, other.call.stack_pointer());
  if (on_signal_stack != handler_is_on_signal_stack &&
      (any_is_asked || !install_handler(on_signal_stack))) {
    return;
  }
  siginfo_t info{};
  info.si_signo = kStopSignal;
  info.si_code = kStopCode;
  info.si_value = std::bit_cast<sigval>(Question{pause_number, number});
  status_of(other) = Status::kAsked;
  any_is_asked = true;
  const long result = kernel(SYS_rt_tgsigqueueinfo, process_id(), other.tid, kStopSignal, &info);
  if (result != 0) status_of(other) = result == -ESRCH ? Status::kGone : Status::kToAsk;
}

bool stop_listed() {
  const uint64_t start = clock_us();
  uint64_t last_progress = start;
  uint32_t fewest_waiting = UINT32_MAX;
  for (bool was_silent = false;;) {
    const uint32_t answers_before = answers;
    stop_even_if_busy = clock_us() - start > kWaitForBusyThreads;
    uint32_t waiting = 0;
    bool any_is_asked = false;
    for (uint32_t number = 1; number <= others.size(); ++number) {
      any_is_asked |= status_of(others[number]) == Status::kAsked;
    }
    for (uint32_t number = 1; number <= others.size(); ++number) {
      Other& other = others[number];
      if (status_of(other) == Status::kToAsk) ask(number, any_is_asked);
      if (status_of(other) == Status::kAsked && was_silent &&
          is_kernel_worker_or_ended(other.tid)) {
        status_of(other) = Status::kGone;
      }
      waiting += status_of(other) != Status::kStopped && status_of(other) != Status::kGone ? 1 : 0;
    }
    if (waiting == 0) return true;
    if (waiting < fewest_waiting) last_progress = clock_us();
    fewest_waiting = std::min(fewest_waiting, waiting);
    if (clock_us() - last_progress > kWaitForAnyProgress) return false;
    futex_wait(answers, answers_before, 2 * kMillisecond);
    was_silent = answers == answers_before;
    // Lets a thread that has declined get on; a second signal at once would find it where it was.
    if (!was_silent) sleep_us(20);
  }
}

}  // namespace

void let_others_settle() {
  constexpr uint64_t kMostProcessorTime = 4 * kMillisecond;
  constexpr uint64_t kLongestWait = 100 * kMillisecond;
  const auto any_can_run = [] {
    bool found = false;
    for_each_other_thread([&](int tid) { return !(found = status_has(tid, ") R ")); });
    return found;
  };
  if (!any_can_run()) return;
  const uint64_t deadline = clock_us() + kLongestWait;
  const uint64_t allowance = processor_time_of_others() + kMostProcessorTime;
  do {
    sleep_us(100);
  } while (processor_time_of_others() < allowance && clock_us() < deadline && any_can_run());
}

std::string_view stop(Afterwards afterwards) {
  goes_on = afterwards == Afterwards::kGoOn;
  others.clear();
  known_tids.clear();
  thread_by_tid.clear();
  ProcessStatus status;
  if (const File stat("/proc/self/stat"); stat) {
    status = read_process_status(stat.descriptor());
  } else {
    return stat.descriptor() == -EMFILE ? error_text(EMFILE) : "/proc cannot be read";
  }
  if (status.threads == 1) return {};
  if (status.pid != static_cast<uint64_t>(process_id())) {
    return "/proc belongs to another PID namespace";
  }
  if (SIGRTMIN <= kStopSignal)
    return "this libc leaves the signal that stops threads to the program";
  if (goes_on && !InterruptedCall::can_be_told()) {
    return "it is not dumpable, so the calls that its threads wait in could not be resumed";
  }
  if (!install_handler(true)) return "its threads cannot be signalled";
  pause_number |= 1;
  // A thread may start another before it stops.
  for (int added = 1; added != 0;) {
    added = list_threads(status.first_thread_ended);
    if (added < 0) return "its threads cannot be listed";
    const bool all_stopped = stop_listed();
    install_handler(true);  // As libc's own is, for Go.
    signal_may_be_pending |= !all_stopped;
    if (!all_stopped) return "a thread did not stop";
  }
  return {};
}

void for_each_stopped(FunctionRef<void(const ThreadState&)> visit) {
  for (uint32_t number = 1; number <= others.size(); ++number) {
    if (status_of(others[number]) == Status::kStopped) visit(others[number].state);
  }
}

void resume() {
  if (pause_number % 2 == 0) return;
  ++pause_number;
  futex_wake(pause_number);
}

void uninstall() {
  KernelAction present;
  kernel(SYS_rt_sigaction, kStopSignal, nullptr, &present, sizeof(SignalSet));
  if (present.handler == on_stop_signal && !signal_may_be_pending)
    kernel(SYS_rt_sigaction, kStopSignal, &libc_action, nullptr, sizeof(SignalSet));
}

}  // namespace heapledger::world
