#include "interposer/lifecycle/signal_handlers.h"

#include <array>

#include "interposer/elf/link_chain.h"
#include "interposer/faults/crash.h"
#include "interposer/faults/sweep.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/process/process.h"
#include "interposer/transport/stream.h"

namespace heapledger::signal_handlers {
namespace {

using Action = struct sigaction;

constexpr int kFirstRealTimeSignal = 34;  // glibc keeps the two before it.
constexpr int kLastSignal = 64;

// What the program believes is installed, where ours is.
constinit std::array<Action, kLastSignal + 1> believed{};
constinit bool is_installed = false;

bool ends_process_by_default(int signal) {
  constexpr SignalSet kOthers = signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(SIGCHLD) |
                                signal_bit(SIGCONT) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) |
                                signal_bit(SIGTTOU) | signal_bit(SIGURG) | signal_bit(SIGWINCH);
  return signal >= 1 && signal <= kLastSignal &&
         (signal <= SIGSYS || signal >= kFirstRealTimeSignal) &&
         (kOthers & signal_bit(signal)) == 0;
}

// The kernel discards a signal with the default action that is sent to a namespace's first process.
bool is_spared(const siginfo_t& info) {
  return process_id() == 1 && !(crash::is_crash_signal(info.si_signo) && info.si_code > 0);
}

int real_sigaction(int signal, const Action* action, Action* before) {
  return HEAPLEDGER_NEXT(sigaction)(signal, action, before);
}

void in_place_of_default(int signal, siginfo_t* info, void* context) {
  // A handler that passes signals on to whatever the kernel had before it may give us neither.
  if (info == nullptr || context == nullptr) {
    raise_with_default_action(signal, nullptr);
  } else if (!is_spared(*info)) {
    ending::by_signal(signal, *info, *static_cast<ucontext_t*>(context));
  }
}

void before_own_handler(int signal, siginfo_t* info, void* context) {
  const Action own = believed[static_cast<size_t>(signal)];
  if (crash::hit_guard_page(signal, *info)) {
    ending::by_signal(signal, *info, *static_cast<ucontext_t*>(context));
    return;
  }
  // If this handler returns, abort restores the default action without passing through us.
  if (signal == SIGABRT && owns_state()) {
    const SignalBlock blocked;
    sweep::everything({wire::Noticed::kAtCrash, 0});
    stream::update();
  }
  if ((own.sa_flags & SA_RESETHAND) != 0) {
    take_over(signal);
    believed[static_cast<size_t>(signal)].sa_flags = own.sa_flags;
  }
  own.sa_sigaction(signal, info, context);
}

bool is_ours(const Action& action) {
  return action.sa_sigaction == in_place_of_default || action.sa_sigaction == before_own_handler;
}

Action stand_in_for_default(int signal) {
  Action action{};
  action.sa_sigaction = in_place_of_default;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  // If the stack cannot take the handler, the kernel sends SIGSEGV in place of the signal.
  if (signal == SIGSEGV || !process.program_has_signal_stacks) action.sa_flags |= SA_ONSTACK;
  sigfillset(&action.sa_mask);
  return action;
}

bool must_look_first(int signal, const Action& action) {
  return signal == SIGABRT || (signal == SIGSEGV && !options().guard.empty()) ||
         (crash::is_crash_signal(signal) && (action.sa_flags & SA_RESETHAND) != 0);
}

}  // namespace

void take_over(int signal) {
  Action present{};
  if (!is_installed || !ends_process_by_default(signal) || is_vfork_child() ||
      (process_id() == 1 && !crash::is_crash_signal(signal)) ||
      real_sigaction(signal, nullptr, &present) != 0 || is_ours(present) ||
      present.sa_handler == SIG_IGN) {
    return;
  }
  Action ours = present;
  if (present.sa_handler == SIG_DFL) {
    ours = stand_in_for_default(signal);
  } else if (must_look_first(signal, present)) {
    ours.sa_sigaction = before_own_handler;
    ours.sa_flags |= SA_SIGINFO;
  } else {
    return;
  }
  believed[static_cast<size_t>(signal)] = present;
  Action replaced{};
  real_sigaction(signal, &ours, &replaced);
  // Another thread has installed a handler meanwhile, which must stand.
  if (replaced.sa_handler != present.sa_handler) real_sigaction(signal, &replaced, nullptr);
}

void install() {
  is_installed = true;
  for (int signal = 1; signal <= kLastSignal; ++signal) take_over(signal);
}

void keep_off_programs_stacks() {
  if (is_vfork_child() || process.program_has_signal_stacks.exchange(true)) return;
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    const Action ours = stand_in_for_default(signal);
    if (is_fatal(signal)) real_sigaction(signal, &ours, nullptr);
  }
}

void uninstall() {
  is_installed = false;
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    Action present{};
    if (ends_process_by_default(signal) && real_sigaction(signal, nullptr, &present) == 0 &&
        is_ours(present)) {
      real_sigaction(signal, &believed[static_cast<size_t>(signal)], nullptr);
    }
  }
}

void hide(int signal, Action& action) {
  if (is_ours(action)) action = believed[static_cast<size_t>(signal)];
}

bool is_fatal(int signal) {
  Action present{};
  return is_installed && ends_process_by_default(signal) &&
         real_sigaction(signal, nullptr, &present) == 0 &&
         present.sa_sigaction == in_place_of_default;
}

void raise_with_default_action(int signal, siginfo_t* cause) {
  const std::array<uintptr_t, 4> default_action{};
  kernel(SYS_rt_sigaction, signal, default_action.data(), nullptr, sizeof(SignalSet));
  if (cause == nullptr ||
      kernel(SYS_rt_tgsigqueueinfo, process_id(), thread_id(), signal, cause) != 0) {
    kernel(SYS_tgkill, process_id(), thread_id(), signal);
  }
}

}  // namespace heapledger::signal_handlers
