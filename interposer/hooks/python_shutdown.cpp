#include "interposer/hooks/python_shutdown.h"

#include "interposer/accounts/sampling.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/requests.h"
#include "interposer/process/notes.h"
#include "interposer/scan/python_exit.h"
#include "interposer/transport/stream.h"

namespace heapledger::hooks::python_shutdown {
namespace {

using python::interpreter;
using python::Stage;

using MainInterpreter = void*();
constinit MainInterpreter* main_interpreter = nullptr;
constinit std::atomic<int> scanning_process = 0;

// One that is inside the interposer may be reading its frames.
void wait_for_other_threads(const Thread& own) {
  constexpr uint64_t kStepUs = 100;
  uint64_t patience = kSecond;
  for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    if (thread == &own || thread->mixed_stack == nullptr) continue;
    // The first sleep lets a store that was under way arrive.
    for (; patience != 0 && (patience == kSecond || thread->is_busy); patience -= kStepUs)
      sleep_us(kStepUs);
  }
}

}  // namespace

void prepare() {
  main_interpreter = python::function<MainInterpreter>("PyInterpreterState_Main");
  is_finalizing = python::function<Question>(interpreter.layout.minor >= 13 ? "Py_IsFinalizing"
                                                                            : "_Py_IsFinalizing");
  // Without these it is never joined.
  if (is_finalizing == nullptr || main_interpreter == nullptr) is_finalizing = [] { return 1; };
}

bool has_main_interpreter() { return main_interpreter() != nullptr; }

void notice(Caller caller) {
  arch::Registers registers{};
  arch::capture_registers(registers);
  if (caller == Caller::kHoldsGil) interpreter.finalizer = arch::thread_pointer();
  if (interpreter.stage != Stage::kRunning && scanning_process == 0) return;
  const int errno_before = errno;
  if (int nobody = 0; scanning_process.compare_exchange_strong(nobody, process_id())) {
    const ReentrancyGuard entered;
    if (interpreter.stage.exchange(Stage::kFinalizing) == Stage::kRunning && entered) {
      stream::mark_moment(wire::kPythonEndsMark);
      wait_for_other_threads(entered.thread());
      if (options().leak_scan && !sampling::is_on())
        requests::scan_before_python_ends(ThreadState::calling(registers, &entered.thread()));
    }
    scanning_process = 0;
  }
  while (scanning_process == process_id()) sleep_us(kMillisecond);
  errno = errno_before;
}

void note_restart() {
  interpreter.finalizer = 0;
  python_exit::stop_judging("Python was started a second time");
}

}  // namespace heapledger::hooks::python_shutdown
