#include "interposer/lifecycle/timer.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>

#include "collector/wire/attach.h"
#include "interposer/faults/sweep.h"
#include "interposer/lifecycle/attach.h"
#include "interposer/lifecycle/ended_contexts.h"
#include "interposer/lifecycle/ending.h"
#include "interposer/lifecycle/requests.h"
#include "interposer/lifecycle/resident_watch.h"
#include "interposer/process/environment.h"
#include "interposer/process/process.h"
#include "interposer/process/thread_layout.h"
#include "interposer/scan/timeouts.h"
#include "interposer/transport/hidden_descriptor.h"
#include "interposer/transport/stream.h"

namespace heapledger::timer {
namespace {

constexpr size_t kStackBytes = size_t{128} << 10;
constexpr uint64_t kLongestInterval = 100 * kMillisecond;

constinit std::atomic<uint32_t> tid = 0;  // Set and cleared by the kernel.
constinit std::atomic<uint32_t> should_stop = 0;
constinit std::atomic<bool> is_wanted = false;
constinit thread_layout::BareThread memory;

// Short at first, so that a short run has a timeline too.
uint64_t interval() { return std::clamp(elapsed_us() / 16, 10 * kMillisecond, kLongestInterval); }

// Threads that leave by the raw system call end the process only if ours is not there.
void end_if_alone() {
  const ProcessStatus status = read_process_status(hidden::process_status.number());
  if (!status.first_thread_ended || status.threads != 2) return;
  const auto exit_code = static_cast<int>(status.wait_status >> 8 & 0xff);
  ending::without_scan(exit_code, "its last thread left by a raw system call");
  kernel(SYS_exit_group, exit_code);
}

void run() {
  kernel(SYS_prctl, PR_SET_NAME, wire::kThreadName.data());
  uint64_t next_update = clock_us() + interval();
  uint64_t next_sweep = clock_us() + kLongestInterval;
  ResidentWatch resident_watch;
  size_t backlog = 0;
  uint64_t retry_us = kMillisecond;
  for (;;) {
    const uint64_t until_update = next_update - std::min(next_update, clock_us());
    futex_wait(should_stop, 0, backlog != 0 ? std::min(retry_us, until_update) : until_update);
    if (should_stop != 0) return;
    if (!attach::tend(resident_watch)) return void(is_wanted = false);
    const uint64_t now = clock_us();
    const size_t backlog_before = backlog;
    if (now < next_update) {
      backlog = stream::send_backlog();
    } else {
      // `heapledger run` never asks for a scan.
      if (stream::has_guest() || (stream::has_collector() && !environment::is_supervised()))
        timeouts::watch_threads();
      requests::serve(requests::Caller::kTimer);
      backlog =
          stream::update(backlog == 0 ? resident_watch.measure_if_due(should_stop) : std::nullopt);
      next_update = now + interval();
    }
    retry_us = backlog == backlog_before ? std::min(2 * retry_us, kLongestInterval) : kMillisecond;
    if (now >= next_sweep) {
      sweep::continue_in_background();
      ended_contexts::settle_if_long_ago();
      if (!attachment::is_late()) end_if_alone();
      next_sweep = now + kLongestInterval * 9 / 10;
    }
  }
}

void spawn() {
  if (forbidden_calls[SYS_clone] || forbidden_calls[SYS_exit]) return;
  if (memory.stack_top == 0) memory = thread_layout::make_bare_thread(kStackBytes);
  if (memory.stack_top == 0) return;
  constexpr unsigned long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND |
                                   CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS |
                                   CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  const SignalBlock inherited_by_the_thread;
  should_stop = 0;
  arch::heapledger_clone(kFlags, pointer_to(memory.stack_top), &tid,
                         pointer_to(memory.control_block), run);
}

void join() {
  const uint32_t thread = tid;
  if (thread == 0 || static_cast<int>(thread) == thread_id()) return;
  should_stop = 1;
  futex_wake(should_stop);
  const uint64_t deadline = clock_us() + 5 * kSecond;
  while (tid != 0 && clock_us() < deadline) futex_wait(tid, thread, kLongestInterval);
  // The kernel clears the ID some time before it stops counting the thread.
  while (thread_exists(static_cast<int>(thread)) && clock_us() < deadline) kernel(SYS_sched_yield);
  SignalSet pending = 0;
  kernel(SYS_rt_sigpending, &pending, sizeof pending);  // Waits for the lock that it leaves under.
}

}  // namespace

void start() {
  is_wanted = options().timer_thread;
  if (is_wanted) spawn();
}

void start_in_child() {
  tid = 0;
  start();
}

bool start_for_guest() {
  if (!options().timer_thread) {
    const StepAside earlier_guests_thread;
    is_wanted = true;
  }
  return is_running();
}

bool is_running() { return tid != 0; }

const std::atomic<uint32_t>& stop_request() { return should_stop; }

void wake() { futex_wake(should_stop); }

void stop() {
  is_wanted = false;
  const Locked no_restart_meanwhile(wiped_at_fork().timer_lock);
  join();
}

StepAside::StepAside() {
  if (!owns_state()) return;
  holds_lock_ = wiped_at_fork().timer_lock.acquire();
  if (holds_lock_) join();
}

StepAside::~StepAside() {
  if (holds_lock_ && is_wanted && !is_running()) spawn();
  if (holds_lock_) wiped_at_fork().timer_lock.release();
}

}  // namespace heapledger::timer
