#include "interposer/lifecycle/reentrancy_guard.h"

#include <utility>

#include "interposer/lifecycle/fork.h"
#include "interposer/lifecycle/startup.h"
#include "interposer/process/attachment.h"
#include "interposer/threads/borrowing.h"
#include "interposer/tracking/release.h"

namespace heapledger {
namespace {

constinit std::atomic<bool> was_shut = false;

void set_up_process() {
  static constinit bool has_started = false;
  // The first call comes before there is a second thread, since making one allocates.
  if (!std::exchange(has_started, true)) {
    start_up();
  } else if (const Locked locked(wiped_at_fork().setup_lock);
             locked && wiped_at_fork().epoch == 0) {
    start_in_child();
  }
}

// In a forked child the thread has one from the parent, of which only the facts still hold.
Thread* attach_new_thread(const Thread* inherited) {
  Thread* thread = threads::claim();
  if (thread == nullptr) return nullptr;
  threads::attach(*thread);
  if (inherited != nullptr) {
    thread->facts = inherited->facts;
    thread->facts.start_routine = nullptr;
    thread->leak_exemptions = inherited->leak_exemptions;
    thread->signal_stack = inherited->signal_stack;
  }
  return thread;
}

}  // namespace

Thread* ReentrancyGuard::enter_slowly() {
  Thread* thread = tls.thread;
  if (was_shut || tls.is_setting_up || (thread != nullptr && thread->is_busy)) return nullptr;
  if (attachment::is_late() && wiped_at_fork().epoch == 0) return nullptr;  // A forked child.
  if (thread != nullptr && thread->owes_stop.exchange(false)) sleep_us(2 * kMillisecond);
  const SignalBlock blocked;
  tls.is_setting_up = true;
  if (wiped_at_fork().epoch == 0) set_up_process();
  if (thread == nullptr || thread->generation != process.generation) {
    thread = attach_new_thread(thread);
  }
  if (thread != nullptr && !borrowing::take_back(*thread)) thread = nullptr;
  if (thread != nullptr) {
    thread->unwinder.forget();
    thread->known_stacks.forget();
    if (thread->mixed_stack != nullptr) thread->mixed_stack->forget();
    thread->heap.refresh();
    thread->ordinary_size_limit = thread->leak_exemptions == 0 ? tracking::kLargeBytes : 0;
    if (!tracking::quarantines()) tracking::empty_quarantine(*thread);
  }
  tls.is_setting_up = false;
  return thread;
}

void ReentrancyGuard::prepare_for_jump() {
  Thread* thread = tls.thread;
  if (thread == nullptr || !thread->is_busy.load(std::memory_order_relaxed) || !owns_state())
    return;
  const SignalBlock blocked;
  abandon_own_locks();
  mimalloc::stop_using();
  tls.in_program_allocator = false;
  threads::replace(*thread);
}

void ReentrancyGuard::refuse_all() {
  was_shut = true;
  advance_epoch();
}

bool ReentrancyGuard::refuses_all() { return was_shut; }

}  // namespace heapledger
