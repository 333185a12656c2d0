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
constinit std::atomic<uint32_t> is_stopped = 0;
constinit std::atomic<uint32_t> answers = 0;
constinit std::atomic<bool> stop_even_if_busy = false;

std::atomic_ref<Status> status_of(Other& other) { return std::atomic_ref(other.status); }

void on_stop_signal(int signal, siginfo_t* info, void* held_context) {
  if (info->si_code != SI_QUEUE) {
    if (libc_action.handler != nullptr) libc_action.handler(signal, info, held_context);
    return;
  }
  const auto number = static_cast<uint32_t>(info->si_value.sival_int);
  if (number == 0 || number > others.size()) return;
  const auto& context = *static_cast<const ucontext_t*>(held_context);
  const bool is_busy = tls.is_setting_up || (tls.thread != nullptr && tls.thread->is_busy);
  // One that is blocked in there would only be handed an EINTR.
  const bool declines = is_busy && !stop_even_if_busy && !arch::interrupted_a_system_call(context);
  if (!declines) others[number].state = ThreadState::interrupted(context);
  status_of(others[number]) = declines ? Status::kToAsk : Status::kStopped;
  ++answers;
  futex_wake(answers);
  if (declines) return;
  while (is_stopped != 0) futex_wait(is_stopped, 1, kSecond);
  if (arch::interrupted_a_system_call(context)) sleep_us(10 * kSecond);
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

// Returns how many are new, or -1.
int list_threads(bool first_thread_ended) {
  const File folder("/proc/self/task", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) std::array<char, 4096> entries;
  int added = 0;
  for (;;) {
    const long got = kernel(SYS_getdents64, folder.descriptor(), entries.data(), entries.size());
    if (got <= 0) return got == 0 ? added : -1;
    for (long at = 0; at < got;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[static_cast<size_t>(at)]);
      at += entry.d_reclen;
      uint64_t tid = 0;
      if (!wire::parse_number(entry.d_name, 10, tid) || known_tids.find(tid) != 0) continue;
      known_tids.set(tid, 1);
      Other other;
      other.tid = static_cast<int>(tid);
      if (other.tid == thread_id() || (other.tid == process_id() && first_thread_ended)) continue;
      if (others.append(other) == 0) return -1;
      ++added;
    }
  }
}

// Such as io_uring's, which never run the program's code and take no signals.
bool is_kernel_worker_or_ended(int tid) {
  Text<64> path;
  path << "/proc/self/task/" << tid << "/stat";
  std::array<char, 128> scratch;
  const File file(path.c_str());
  const std::string_view text = read_start(file.descriptor(), scratch);
  return !thread_exists(tid) || text.find("(iou-") != std::string_view::npos ||
         text.find(") Z ") != std::string_view::npos;
}

void ask(uint32_t number) {
  siginfo_t info{};
  info.si_signo = kStopSignal;
  info.si_code = SI_QUEUE;
  info.si_value.sival_int = static_cast<int>(number);
  Other& other = others[number];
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

std::string_view stop() {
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
  is_stopped = 1;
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
  if (is_stopped.exchange(0) != 0) futex_wake(is_stopped);
}

}  // namespace world
}  // namespace heapledger
