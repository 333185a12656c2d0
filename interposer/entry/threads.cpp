// pthread_create, to learn where each thread comes from and where its stack lies, and the calls
// after which its result is the program's to keep or its stack is gone.
#include <pthread.h>
#include <threads.h>

#include <utility>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/hooks/python_shutdown.h"
#include "interposer/lifecycle/reentrancy_guard.h"
#include "interposer/platform/newer_glibc.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"
#include "interposer/threads/sites.h"
#include "interposer/tracking/thread_stacks.h"

namespace heapledger {
namespace {

using Routine = void* (*)(void*);

[[gnu::noinline]] void attach_at_start(Thread& thread) {
  const SignalBlock blocked;
  // A signal handler may have allocated already, and so have got this thread another Thread.
  if (tls.thread != nullptr) threads::mark_ending(*tls.thread);
  threads::attach(thread);
}

// Ends in a tail call, so that it leaves no frame on the thread's stack.
void* start_thread(void* held) {
  Thread& thread = *static_cast<Thread*>(held);
  attach_at_start(thread);
  return thread.facts.start_routine(std::exchange(thread.start_argument, nullptr));
}

void describe_stack(const pthread_attr_t* given, Thread& thread) {
  pthread_attr_t usual;
  if (given == nullptr) HEAPLEDGER_NEXT(pthread_attr_init)(&usual);
  const pthread_attr_t* attributes = given != nullptr ? given : &usual;
  void* lowest = nullptr;
  size_t bytes = 0;
  HEAPLEDGER_NEXT(pthread_attr_getstack).get_even_if_late()(attributes, &lowest, &bytes);
  thread.facts.has_own_stack = address_of(lowest) + bytes != 0;
  HEAPLEDGER_NEXT(pthread_attr_getstacksize)
      .get_even_if_late()(attributes, &thread.facts.start_stack_bytes);
}

// std::thread and its like start every thread in one routine, but are called from other modules.
bool stays_in_library_of(Routine routine, uint32_t stack) {
  bool stays = true;
  stack_tree::for_each_frame(stack, [&](const wire::Location& location) {
    const modules::Module* module = location.module != 0 ? &modules::get(location.module) : nullptr;
    stays = stays && module != nullptr && module->record.role == wire::ModuleRole::kLibrary &&
            (module->extent.contains(reinterpret_cast<uintptr_t>(routine)) ||
             elf::is_code_of_libc(module->bias + location.offset));
  });
  return stays;
}

bool starts_detached(const pthread_attr_t* attributes) {
  int state = PTHREAD_CREATE_JOINABLE;
  if (attributes != nullptr) HEAPLEDGER_NEXT(pthread_attr_getdetachstate)(attributes, &state);
  return state == PTHREAD_CREATE_DETACHED;
}

template <class Function, class... Argument>
int give_up_result_through(elf::Next<Function>& next, pthread_t handle, Argument... argument) {
  const int error = next.get_even_if_late() != nullptr ? next(handle, argument...) : ENOSYS;
  if (const ReentrancyGuard entered; entered && error == 0) {
    thread_stacks::released(entered.thread(), handle);
  }
  return error;
}

Thread* prepare(const pthread_attr_t* attributes, Routine routine, void* argument,
                const arch::Frame& caller) {
  const ReentrancyGuard entered;
  Thread* thread = entered ? threads::claim() : nullptr;
  if (thread == nullptr) return nullptr;
  Thread& creator = entered.thread();
  thread_stacks::charge_unjoined(creator, 100 * kMillisecond);
  const uint32_t stack = sites::stack_at(creator, caller);
  // A pool's workers start one another. What matters is the call that started the first.
  const bool is_sibling = creator.facts.start_routine == routine && creator.origin != 0 &&
                          stays_in_library_of(routine, stack);
  thread->origin = is_sibling ? creator.origin : stack;
  thread->facts.start_routine = routine;
  thread->start_argument = argument;
  thread->facts.starts_detached = starts_detached(attributes);
  describe_stack(attributes, *thread);
  return thread;
}

}  // namespace

HEAPLEDGER_EXPORT int pthread_create(pthread_t* handle, const pthread_attr_t* attributes,
                                     Routine routine, void* argument) noexcept {
  auto* create = HEAPLEDGER_NEXT(pthread_create).get_even_if_late();
  if (create == nullptr) return EAGAIN;  // The program has found ours through a weak reference.
  Thread* thread = prepare(attributes, routine, argument, arch::caller());
  if (thread == nullptr) return create(handle, attributes, routine, argument);
  const int error = create(handle, attributes, start_thread, thread);
  if (error != 0) threads::give_back(*thread);
  return error;
}

// Python ends its daemon threads in mid-work.
HEAPLEDGER_EXPORT void pthread_exit(void* result) {
  if (python::interpreter.stage >= python::Stage::kRunning)
    hooks::python_shutdown::check(hooks::python_shutdown::Caller::kAny);
  HEAPLEDGER_NEXT(pthread_exit).get_even_if_late()(result);
  __builtin_unreachable();
}

// C11's threads, which libc makes without the calls above and below. Their routines return an int.
// NOLINTBEGIN(bugprone-casting-through-void)
HEAPLEDGER_EXPORT int thrd_create(thrd_t* handle, thrd_start_t routine, void* argument) {
  auto* create = HEAPLEDGER_NEXT(thrd_create).get_even_if_late();
  if (create == nullptr) return thrd_error;
  const auto as_usual = reinterpret_cast<Routine>(reinterpret_cast<void*>(routine));
  Thread* thread = prepare(nullptr, as_usual, argument, arch::caller());
  if (thread == nullptr) return create(handle, routine, argument);
  const int error =
      create(handle, reinterpret_cast<thrd_start_t>(reinterpret_cast<void*>(start_thread)), thread);
  if (error != thrd_success) threads::give_back(*thread);
  return error;
}
// NOLINTEND(bugprone-casting-through-void)

HEAPLEDGER_EXPORT int thrd_detach(thrd_t handle) {
  return give_up_result_through(HEAPLEDGER_NEXT(thrd_detach), handle);
}

HEAPLEDGER_EXPORT int thrd_join(thrd_t handle, int* result) {
  return give_up_result_through(HEAPLEDGER_NEXT(thrd_join), handle, result);
}

HEAPLEDGER_EXPORT int pthread_detach(pthread_t handle) noexcept {
  return give_up_result_through(HEAPLEDGER_NEXT(pthread_detach), handle);
}

HEAPLEDGER_EXPORT int pthread_join(pthread_t handle, void** result) {
  return give_up_result_through(HEAPLEDGER_NEXT(pthread_join), handle, result);
}

HEAPLEDGER_EXPORT int pthread_tryjoin_np(pthread_t handle, void** result) noexcept {
  return give_up_result_through(HEAPLEDGER_NEXT(pthread_tryjoin_np), handle, result);
}

HEAPLEDGER_EXPORT int pthread_timedjoin_np(pthread_t handle, void** result, const timespec* until) {
  return give_up_result_through(HEAPLEDGER_NEXT(pthread_timedjoin_np), handle, result, until);
}

HEAPLEDGER_EXPORT int pthread_clockjoin_np(pthread_t handle, void** result, clockid_t clock,
                                           const timespec* until) {
  return give_up_result_through(HEAPLEDGER_NEXT(pthread_clockjoin_np), handle, result, clock,
                                until);
}

}  // namespace heapledger
