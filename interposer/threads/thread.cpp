#include "interposer/threads/thread.h"

#include <pthread.h>

#include <algorithm>
#include <new>
#include <utility>

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/site_table.h"
#include "interposer/elf/link_chain.h"
#include "interposer/platform/arena.h"
#include "interposer/platform/word_map.h"
#include "interposer/process/attachment.h"
#include "interposer/process/environment.h"
#include "interposer/process/process.h"
#include "interposer/process/thread_layout.h"
#include "interposer/process/thread_local.h"
#include "interposer/threads/borrowing.h"
#include "interposer/threads/unjoined.h"

namespace heapledger::threads {
namespace {

constexpr int kNobody = 0;

constinit std::atomic<Thread*> all_threads = nullptr;
constinit Thread* first_ended HEAPLEDGER_GUARDED_BY(records_lock) = nullptr;
constinit Thread* last_ended HEAPLEDGER_GUARDED_BY(records_lock) = nullptr;
constinit WordMap stack_by_control_block;
// Starts less joins and detachments. They come in any order, even from a block's next thread.
constinit WordMap awaited_by_control_block;

void count_awaited(uintptr_t control_block, int change) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!locked) return;
  awaited_by_control_block.set(control_block,
                               awaited_by_control_block.find(control_block) + change);
}

bool claim_if_ended(Thread& thread) {
  int tid = thread.tid;
  return tid != Thread::kStarting && (tid == kNobody || !thread_exists(tid)) &&
         thread.tid.compare_exchange_strong(tid, Thread::kStarting);
}

// One that is ending is in the queue, and must leave from there.
bool claim_if_silently_ended(Thread& thread) {
  const Locked locked(wiped_at_fork().records_lock);
  return locked && !thread.is_ending && claim_if_ended(thread);
}

HEAPLEDGER_REQUIRES(records_lock) void append_to_ended(Thread& thread) {
  thread.next_ended = nullptr;
  (first_ended == nullptr ? first_ended : last_ended->next_ended) = &thread;
  last_ended = &thread;
}

// libc still frees memory on a thread after its last destructor, so a Thread is free only once the
// kernel says that its thread is gone.
Thread* reuse_ended() {
  constexpr int kMostTries = 8;
  const Locked locked(wiped_at_fork().records_lock);
  for (int tries = 0; locked && tries < kMostTries && first_ended != nullptr; ++tries) {
    Thread& thread = *std::exchange(first_ended, first_ended->next_ended);
    if (claim_if_ended(thread)) return &thread;
    append_to_ended(thread);
    if (first_ended == &thread) break;
  }
  return nullptr;
}

Thread* reuse() {
  if (Thread* thread = reuse_ended()) return thread;
  // A thread that first called us after its destructors never said that it was ending.
  static constinit std::atomic<Thread*> last_probed = nullptr;
  const Thread* previous = last_probed;
  const bool go_on = previous != nullptr && previous->generation == process.generation &&
                     previous->next != nullptr;
  Thread* probed = go_on ? previous->next : first();
  last_probed = probed;
  return probed != nullptr && claim_if_silently_ended(*probed) ? probed : nullptr;
}

Thread* create() {
  void* memory = arena::allocate(sizeof(Thread));
  if (memory == nullptr) return nullptr;
  auto* thread = new (memory) Thread;
  if (!thread->unwinder.reserve(options().max_frames)) return nullptr;
  thread->generation = process.generation;
  thread->next = all_threads;
  while (!all_threads.compare_exchange_weak(thread->next, thread)) {
  }
  if (thread->next != nullptr) process.has_threads = true;
  return thread;
}

void on_thread_end(void* /*unused*/) {
  Thread* thread = tls.thread;
  if (thread == nullptr || !owns_state() || thread->generation != process.generation ||
      thread->is_busy || !borrowing::take_back(*thread)) {
    return;
  }
  thread->epoch = Thread::kNoEpoch;
  thread->outstanding.publish();
  thread->spare_blocks.give_all_back();
  thread->heap.close();
  unjoined::add(*thread);
  mark_ending(*thread);
  thread->is_busy = false;
}

void ask_to_be_told_of_end(Thread& thread) {
  // The first thread gets here during set-up, when no other can. Before glibc 2.34 there are no
  // keys unless the program starts with libpthread; reuse() then finds the threads that have ended.
  static constinit pthread_key_t key = 0;
  static constinit bool has_key = false;
  auto& create_key = HEAPLEDGER_NEXT(pthread_key_create);
  if (!has_key && create_key.get() != nullptr) has_key = create_key(&key, on_thread_end) == 0;
  if (has_key) HEAPLEDGER_NEXT(pthread_setspecific)(key, &thread);
}

Range own_stack(const Thread& thread) {
  const auto here = address_of(__builtin_frame_address(0));
  // The kernel leaves at least this much below the first stack.
  constexpr rlim_t kGapBelowFirstStack = rlim_t{128} << 20;
  const uintptr_t top = environment::first_stack_top();
  const Range first_stack = {
      top - std::min(resource_limit(RLIMIT_STACK).rlim_cur, kGapBelowFirstStack), top};
  if (thread.facts.start_routine == nullptr && first_stack.contains(here)) return first_stack;
  return thread_layout::own_stack(thread.facts.start_stack_bytes);
}

}  // namespace

Thread* claim() {
  Thread* thread = reuse();
  if (thread == nullptr) return create();
  thread->epoch = Thread::kNoEpoch;
  thread->is_busy = false;
  thread->is_ending = false;
  thread->origin = 0;
  thread->leak_exemptions = 0;
  thread->has_missed_calls = false;
  thread->facts = {};
  thread->heap.reopen();
  return thread;
}

// So that a stack overflow can be reported. Go's handlers run on it too, as do those that a program
// installs by a raw system call if they ask for an alternate stack, hence its size.
void provide_signal_stack(Thread& thread) {
  stack_t present{};
  if (kernel(SYS_sigaltstack, nullptr, &present) != 0 || (present.ss_flags & SS_DISABLE) == 0) {
    return;
  }
  if (thread.signal_stack.size() == 0) {
    const size_t bytes = address_space_is_limited() ? size_t{48} << 10 : size_t{256} << 10;
    const uintptr_t start = address_of(arena::allocate(bytes));
    if (start == 0) return;
    thread.signal_stack = {start, start + bytes};
  }
  const stack_t ours = {pointer_to(thread.signal_stack.begin), 0, thread.signal_stack.size()};
  if (kernel(SYS_sigaltstack, &ours, nullptr) == 0) tls.signal_stack = thread.signal_stack;
}

void attach(Thread& thread) {
  thread.tid = thread_id();
  thread.facts.stack = own_stack(thread);
  // Neither could be taken back from another thread.
  if (!attachment::is_late()) {
    provide_signal_stack(thread);
    ask_to_be_told_of_end(thread);
  }
  if (thread.facts.start_routine != nullptr && !thread.facts.starts_detached) {
    count_awaited(arch::thread_pointer(), 1);
  }
  if (thread.facts.start_routine != nullptr && !thread.facts.has_own_stack) {
    const Locked locked(wiped_at_fork().records_lock);
    if (locked) stack_by_control_block.set(arch::thread_pointer(), thread.facts.stack.begin);
  }
  tls.thread = &thread;
}

void replace(Thread& abandoned) {
  // One that was set aside earlier is sound again if its call has gone on after all.
  Thread* fresh = first();
  while (fresh != nullptr && (fresh->abandoned_by != abandoned.tid || fresh->is_busy)) {
    fresh = fresh->next;
  }
  if (fresh == nullptr) fresh = create();
  if (fresh == nullptr) return;
  fresh->abandoned_by = 0;
  fresh->epoch = Thread::kNoEpoch;
  fresh->leak_exemptions = abandoned.leak_exemptions;
  abandoned.abandoned_by = abandoned.tid;
  fresh->tid = abandoned.tid.exchange(Thread::kStarting);
  fresh->origin = abandoned.origin;
  fresh->signal_stack = abandoned.signal_stack;
  fresh->facts = std::exchange(abandoned.facts, {});
  abandoned.has_missed_calls = false;
  tls.thread = fresh;
}

void mark_ending(Thread& thread) {
  const Locked locked(wiped_at_fork().records_lock);
  if (!thread.is_ending.exchange(true) && locked) append_to_ended(thread);
}

void give_back(Thread& thread) {
  thread.start_argument = nullptr;
  mark_ending(thread);
  thread.tid = kNobody;
}

Thread* first() { return all_threads; }

uint64_t bytes_in_use() {
  int64_t bytes = Outstanding::published_bytes() + Outstanding::inherited_bytes();
  for (const Thread* thread = first(); thread != nullptr; thread = thread->next) {
    bytes += thread->outstanding.unpublished_bytes();
  }
  return static_cast<uint64_t>(std::max<int64_t>(bytes, 0));
}

wire::Amount peak() {
  wire::Amount highest;
  for (const Thread* thread = first(); thread != nullptr; thread = thread->next) {
    highest = std::ranges::max(highest, thread->outstanding.peak(), {}, &wire::Amount::bytes);
  }
  return highest;
}

bool child_holds_nothing() {
  if (sites::last() < sites::first_own()) return true;
  // One thread has all the pages of counters itself.
  const Thread* only = first();
  if (process.generation == 0 || only == nullptr || only->next != nullptr || only->is_busy)
    return false;
  for (uint32_t site = sites::first_own(); site <= sites::last(); ++site) {
    const SiteCounters::Page* page = only->counters.page(site / SiteCounters::kSitesPerPage);
    if (page == nullptr || !heaps::get(sites::get(site).heap).can_be_scanned) continue;
    const SiteCounters::Counter& counter = (*page)[site % SiteCounters::kSitesPerPage];
    if (counter.allocated_blocks.own() != counter.freed_blocks.own()) return false;
  }
  return true;
}

void for_each_stack(FunctionRef<void(Range)> visit) {
  stack_by_control_block.for_each([&](uint64_t end, uint64_t begin) { visit({begin, end}); });
}

void give_up_result(pthread_t thread) {
  count_awaited(thread_layout::control_block_of(thread), -1);
}

bool result_is_awaited(uintptr_t control_block) {
  return static_cast<int64_t>(awaited_by_control_block.find(control_block)) > 0;
}

HEAPLEDGER_RUNS_ALONE bool forget_all() {
  bool any_was_busy = false;
  for (const Thread* thread = first(); thread != nullptr; thread = thread->next) {
    any_was_busy |= thread->is_busy;
  }
  all_threads = first_ended = nullptr;
  unjoined::forget_all();
  return any_was_busy;
}

}  // namespace heapledger::threads
