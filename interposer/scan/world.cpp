#include "interposer/scan/world.h"

#include <dirent.h>

#include <array>
#include <atomic>

#include "collector/wire/option_values.h"
#include "interposer/heap/thread.h"
#include "interposer/platform/file.h"
#include "interposer/platform/stable_vector.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/process.h"
#include "interposer/process/thread_local.h"
#include "interposer/scan/interrupted_call.h"

namespace heapledger {

ThreadState ThreadState::calling(const arch::Registers& registers) {
  ThreadState state;
  state.registers = registers;
  state.lowest_live_address = registers[arch::kStackPointer];
  state.control_block = arch::thread_pointer();
  if (tls.thread != nullptr) {
    state.stack = tls.thread->stack;
    state.signal_stack = tls.thread->signal_stack;
  }
  return state;
}

ThreadState ThreadState::interrupted(const ucontext_t& context) {
  ThreadState state = calling(arch::interrupted_registers(context));
  state.lowest_live_address -= arch::kRedZoneBytes;
  return state;
}

namespace world {
namespace {

constexpr uint64_t kWaitForBusyThreads = 300 * kMillisecond;
constexpr uint64_t kWaitForAnyProgress = 3 * kSecond;

enum class Status : uint8_t { kToAsk, kAsked, kStopped, kGone };

struct Other {
  int tid = 0;
  Status status = Status::kToAsk;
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
constinit KernelAction libc_action;
constinit std::atomic<uint32_t> pause_number = 0;  // Odd while the world is stopped.
constinit std::atomic<bool> goes_on = false;
constinit std::atomic<uint32_t> answers = 0;
constinit std::atomic<bool> stop_even_if_busy = false;

std::atomic_ref<Status> status_of(Other& other) { return std::atomic_ref(other.status); }

// The kernel's frame ends at the top of the signal stack, or below the interrupted code's own.
Range frame_of(const ucontext_t& context) {
  const uintptr_t start = address_of(&context);
  const uintptr_t signal_stack = address_of(context.uc_stack.ss_sp);
  const Range alternate = {signal_stack, signal_stack + context.uc_stack.ss_size};
  const uintptr_t sp = arch::interrupted_frame(context).sp;
  return {start, alternate.contains(start) && !alternate.contains(sp) ? alternate.end : sp};
}

void on_stop_signal(int signal, siginfo_t* info, void* held_context) {
  if (info->si_code != SI_QUEUE) {
    if (libc_action.handler != nullptr) libc_action.handler(signal, info, held_context);
    return;
  }
  const auto number = static_cast<uint32_t>(info->si_value.sival_int);
  if (number == 0 || number > others.size()) return;
  auto& context = *static_cast<ucontext_t*>(held_context);
  const uint32_t pause = pause_number;
  const bool will_go_on = goes_on;
  const InterruptedCall call = will_go_on ? others[number].call.confirmed() : InterruptedCall();
  const bool is_busy = tls.is_setting_up || (tls.thread != nullptr && tls.thread->is_busy);
  // One that is blocked in there would only be handed an EINTR.
  const bool declines = is_busy && !stop_even_if_busy && !arch::interrupted_a_system_call(context);
  if (!declines) others[number].state = ThreadState::interrupted(context);
  if (!declines && will_go_on) others[number].state.signal_frame = frame_of(context);
  status_of(others[number]) = declines ? Status::kToAsk : Status::kStopped;
  ++answers;
  futex_wake(answers);
  if (declines) return;
  while (pause % 2 != 0 && pause_number == pause) futex_wait(pause_number, pause, kSecond);
  if (will_go_on) {
    call.repeat_in(context);
  } else if (arch::interrupted_a_system_call(context)) {
    sleep_us(10 * kSecond);
  }
}

bool install_handler() {
  constexpr unsigned long kHasRestorer = 0x04000000;
  const unsigned long on_stack = process.program_has_signal_stacks ? 0 : SA_ONSTACK;
  const KernelAction ours = {on_stop_signal, SA_SIGINFO | SA_RESTART | on_stack | kHasRestorer,
                             arch::heapledger_signal_return, ~SignalSet{0}};
  KernelAction before;
  if (kernel(SYS_rt_sigaction, kStopSignal, &ours, &before, sizeof(SignalSet)) != 0) return false;
  if (before.handler != on_stop_signal && (before.flags & SA_SIGINFO) != 0) libc_action = before;
  return true;
}

// Visits the other threads until `visit` returns false. False then, or if they cannot be listed.
bool for_each_other_thread(FunctionRef<bool(int tid)> visit) {
  const File folder("/proc/self/task", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) std::array<char, 4096> entries;
  const auto self = static_cast<uint64_t>(thread_id());
  for (;;) {
    const long got = kernel(SYS_getdents64, folder.descriptor(), entries.data(), entries.size());
    if (got <= 0) return got == 0;
    for (long at = 0; at < got;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[static_cast<size_t>(at)]);
      at += entry.d_reclen;
      uint64_t tid = 0;
      if (!wire::parse_number(entry.d_name, 10, tid) || tid == self) continue;
      if (!visit(static_cast<int>(tid))) return false;
    }
  }
}

// Returns how many are new, or -1.
int list_threads(bool first_thread_ended) {
  int added = 0;
  const bool is_complete = for_each_other_thread([&](int tid) {
    if (known_tids.find(static_cast<uint64_t>(tid)) != 0) return true;
    known_tids.set(static_cast<uint64_t>(tid), 1);
    if (tid == process_id() && first_thread_ended) return true;
    Other other;
    other.tid = tid;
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

void ask(uint32_t number) {
  siginfo_t info{};
  info.si_signo = kStopSignal;
  info.si_code = SI_QUEUE;
  info.si_value.sival_int = static_cast<int>(number);
  Other& other = others[number];
  if (goes_on) other.call = InterruptedCall::of_thread(other.tid);
  status_of(other) = Status::kAsked;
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
    for (uint32_t number = 1; number <= others.size(); ++number) {
      Other& other = others[number];
      if (status_of(other) == Status::kToAsk) ask(number);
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
  if (!install_handler()) return "its threads cannot be signalled";
  pause_number |= 1;
  // A thread may start another before it stops.
  for (int added = 1; added != 0;) {
    added = list_threads(status.first_thread_ended);
    if (added < 0) return "its threads cannot be listed";
    if (!stop_listed()) return "a thread did not stop";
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

}  // namespace world
}  // namespace heapledger
