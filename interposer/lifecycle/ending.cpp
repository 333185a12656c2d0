#include "interposer/lifecycle/ending.h"

#include <array>

#include "interposer/accounts/sampling.h"
#include "interposer/blocks/guard_rules.h"
#include "interposer/elf/link_chain.h"
#include "interposer/faults/crash.h"
#include "interposer/faults/sweep.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/lifecycle/signal_handlers.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/platform/text.h"
#include "interposer/process/environment.h"
#include "interposer/process/family.h"
#include "interposer/process/notes.h"
#include "interposer/scan/forked_copy.h"
#include "interposer/scan/leak_scan.h"
#include "interposer/scan/resident.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/thread_stacks.h"
#include "interposer/transport/stream.h"

namespace heapledger::ending {
namespace {

using wire::Ending;

enum Stage : uint32_t { kRunning, kEnding, kEnded };

constinit std::atomic<uint32_t> stage = kRunning;
constinit std::atomic<uintptr_t> ending_thread = 0;
constinit std::atomic<bool> crashing = false;
constinit std::atomic<bool> has_run_destructors = false;
constinit ThreadState state_at_exit;

// The thread that ends the process may have very little stack left.
alignas(64) constinit std::array<std::byte, size_t{128} << 10> spare_stack{};

bool may_act() { return !ReentrancyGuard::refuses_all() && owns_state(); }

// A child that has never allocated may still have damaged a block that it inherited.
void set_up_if_child() {
  if (wiped_at_fork().pid == 0) ensure_set_up();
}

wire::End end_of(Ending how, int status) { return {how, static_cast<uint32_t>(status), {}}; }

void note_no_scan(std::string_view reason) {
  Text<256> text;
  notes::add(wire::NoteKind::kNoScan, (text << "No leak scan ran: " << reason << ".").view());
}

// Runs `last_work` on the first thread to get here. Any other waits for it, which is for ever if
// that thread is dying of a signal, and then has only a new way of ending to report.
void conclude(wire::End end, FunctionRef<void(LastWords&)> last_work) {
  const SignalBlock blocked(~signal_bit(kStopSignal));
  // A signal may have interrupted this thread in the interposer, and the others need its locks.
  if (ending_thread != arch::thread_pointer()) abandon_own_locks();
  LastWords ending;
  ending.end = end;
  uint32_t expected = kRunning;
  if (!stage.compare_exchange_strong(expected, kEnding)) {
    while (stage == kEnding && ending_thread != arch::thread_pointer()) {
      futex_wait(stage, kEnding, kSecond);
    }
    // Natively this thread would be gone by now, rather than tripping over what was destroyed.
    if (has_run_destructors && end.how == Ending::kSignal &&
        ending_thread != arch::thread_pointer()) {
      sleep_us(10 * kSecond);
    }
    stream::close(ending);
    return;
  }
  ending_thread = arch::thread_pointer();
  call_on_stack(address_of(spare_stack.end()), [&] {
    ending.end.made_final_sweep = true;
    last_work(ending);
    stream::close(ending);
  });
  if (end.how == Ending::kSignal) return;
  stage = kEnded;
  futex_wake(stage);
  world::resume();
}

void check_and_scan(const ThreadState& self, LastWords& ending) {
  timer::stop();
  family::note_unrecorded_members();
  crash::leave_handled_fault(self.registers[arch::kStackPointer]);
  for (const Thread* thread = threads::first(); thread != nullptr; thread = thread->next) {
    if (thread->is_busy && thread->has_missed_calls) {
      notes::add(wire::NoteKind::kBlindSpot,
                 "A signal handler interrupted malloc and did not return to it, so that thread's "
                 "later blocks were not tracked.");
    }
  }
  if (const ReentrancyGuard entered; entered) thread_stacks::charge_unjoined(entered.thread(), 0);
  if (!options().guard.empty() && process.generation == 0 && !guard_rules::has_selected()) {
    notes::add(wire::NoteKind::kOther, "No block matched --guard, so none had a guard page.");
  }
  // The scan reads /proc, and the program may have used up its descriptors.
  const DescriptorLimitLift lift;
  stream::stop_measuring();
  if (has_run_destructors) world::let_others_settle();
  // A child that holds no block of its own has nothing to lose, however large its parent's heap.
  const bool is_empty =
      options().leak_scan && !sampling::has_run() && threads::child_holds_nothing();
  std::string_view failure = why_scan_is_impossible();
  if (sampling::is_on()) failure = "sample mode does not know most blocks";
  if (!options().leak_scan) failure = "it is turned off";
  if (failure.empty() && !is_empty) failure = world::stop();
  AddressSpace space;
  ending.memory = resident::measure(space);
  if (failure.empty() && !is_empty) space.open_sealed_regions();
  sweep::since_fork({wire::Noticed::kAtExit, 0});
  if (is_empty) {
    ending.scan.emplace();
    return;
  }
  if (failure.empty()) {
    const LeakScan scan = scan_for_leaks(space, self);
    failure = scan.failure;
    if (failure.empty()) ending.scan = {scan.by_site, scan.duration_us};
  }
  if (!failure.empty()) note_no_scan(failure);
}

void end_with_scan(wire::End end, const ThreadState& self) {
  conclude(end, [&](LastWords& ending) { check_and_scan(self, ending); });
}

// For a call that may fail, after which the process goes on.
void close_unscanned(wire::End end, std::string_view reason = {}) {
  {
    const SignalBlock blocked;
    // Otherwise a child would check its parent's whole heap again, for every program that it
    // starts.
    sweep::since_fork({wire::Noticed::kAtExit, 0});
  }
  if (!reason.empty()) note_no_scan(reason);
  end.made_final_sweep = true;
  stream::close({end, {}, {}});
}

// As after a return from main, when the only frame that is not libc's is the entry point's.
bool only_libc_is_on_stack() {
  const ReentrancyGuard entered;
  if (!entered) return false;
  size_t frames = 0;
  size_t others = 0;
  stack_tree::for_each_frame(
      sites::stack_at(entered.thread(), arch::caller()), [&](const wire::Location& location) {
        ++frames;
        const link_map* map = location.module == 0 ? nullptr : modules::get(location.module).map;
        const bool is_ours = map != nullptr && elf::is_interposer(*map);
        others += map == elf::libc() || is_ours ? 0 : 1;
      });
  return others == 1 && frames < options().max_frames;
}

}  // namespace

void exit_was_called(const arch::Registers& registers) {
  set_up_if_child();
  if (may_act() && state_at_exit.control_block == 0)
    state_at_exit = ThreadState::calling(registers, tls.thread);
}

void by_exit(int status) {
  arch::Registers registers{};
  arch::capture_registers(registers);
  set_up_if_child();
  if (may_act())
    end_with_scan(end_of(Ending::kExit, status & 0xff),
                  ThreadState::calling(registers, tls.thread));
}

// The frames of exit itself lie over those of functions that have returned, and their unused words
// would keep lost blocks reachable.
ThreadState state_in_exit_handler(const arch::Registers& registers) {
  if (state_at_exit.control_block == arch::thread_pointer()) return state_at_exit;
  ThreadState self = ThreadState::calling({}, tls.thread);
  if (self.stack.end != environment::first_stack_top() || !only_libc_is_on_stack())
    return ThreadState::calling(registers, tls.thread);
  self.lowest_live_address = self.stack.end;
  return self;
}

void after_exit_handlers(int status) {
  set_up_if_child();
  if (!may_act()) return;
  has_run_destructors = true;
  arch::Registers registers{};
  arch::capture_registers(registers);
  end_with_scan(end_of(Ending::kExit, status & 0xff), state_in_exit_handler(registers));
}

void without_scan(int status, std::string_view reason) {
  conclude(end_of(Ending::kExit, status), [&](LastWords& /*ending*/) {
    sweep::everything({wire::Noticed::kAtExit, 0});
    note_no_scan(reason);
  });
}

void by_signal(int signal, siginfo_t& info, ucontext_t& context) {
  const wire::End end = end_of(Ending::kSignal, signal);
  if (crash::is_crash_signal(signal)) set_up_if_child();
  if (may_act() && crash::is_crash_signal(signal)) {
    conclude(end, [&](LastWords& /*ending*/) {
      crashing = true;
      // Natively the other threads would be gone by now.
      timer::stop();
      world::stop();
      crash::report(info, context);
      note_no_scan("the program crashed");
    });
  } else if (may_act()) {
    end_with_scan(end, ThreadState::interrupted(context, tls.thread));
  }
  signal_handlers::raise_with_default_action(signal, &info);
  sigdelset(&context.uc_sigmask, signal);
}

void by_abort() {
  conclude(end_of(Ending::kSignal, SIGABRT), [](LastWords& ending) {
    ending.end.made_final_sweep = false;
    note_no_scan("--on-error=abort stopped the program");
  });
  signal_handlers::raise_with_default_action(SIGABRT, nullptr);
  const SignalSet abort_signal = signal_bit(SIGABRT);
  kernel(SYS_rt_sigprocmask, SIG_UNBLOCK, &abort_signal, nullptr, sizeof abort_signal);
  for (;;) kernel(SYS_exit_group, 128 + SIGABRT);  // The first process of a namespace gets here.
}

Attempt Attempt::to_exec(std::string_view program) {
  if (may_act()) {
    close_unscanned({Ending::kExec, 0, program});
    ForkedCopy::end_any();
  } else if (!ReentrancyGuard::refuses_all() && is_vfork_child()) {
    notes::add_spawned(program);
  }
  return {};
}

Attempt Attempt::to_exit() {
  if (may_act()) close_unscanned(end_of(Ending::kExit, 0), "the process left through daemon()");
  return {};
}

Attempt Attempt::to_be_killed() {
  if (!may_act()) return {};
  crash::leave_handled_fault(address_of(__builtin_frame_address(0)));
  close_unscanned(end_of(Ending::kSignal, SIGKILL), "the process killed itself");
  return {};
}

Attempt::~Attempt() {
  if (may_act() && stage == kRunning) stream::reopen();
}

void before_sandbox() {
  if (!may_act()) return;
  timer::stop();
  notes::add(wire::NoteKind::kBlindSpot,
             "The program restricted its system calls with seccomp. Recording stopped there, so "
             "that it would not be killed for ours.");
  stream::close({});
  signal_handlers::uninstall();
  ReentrancyGuard::refuse_all();
}

bool is_crashing() { return crashing; }

void forget() {
  ForkedCopy::forget();
  crashing = false;
  has_run_destructors = false;
  stage = kRunning;
  ending_thread = 0;
  state_at_exit = {};
}

}  // namespace heapledger::ending
