// pthread_create, to learn where each thread comes from and where its stack lies.
#include <pthread.h>

#include <utility>

#include "interposer/elf/link_chain.h"
#include "interposer/entry/export.h"
#include "interposer/heap/sites.h"
#include "interposer/lifecycle/gate.h"

namespace heapledger {
namespace {

using Routine = void* (*)(void*);

[[gnu::noinline]] void attach_at_start(Thread& thread) {
  const SignalBlock blocked;
  // A signal handler may have allocated already, and so have got this thread another Thread.
  if (tls.thread != nullptr) tls.thread->is_ending = true;
  threads::attach(thread);
}

// Ends in a tail call, so that it leaves no frame on the thread's stack.
void* start_thread(void* held) {
  Thread& thread = *static_cast<Thread*>(held);
  attach_at_start(thread);
  return thread.start_routine(std::exchange(thread.start_argument, nullptr));
}

void describe_stack(const pthread_attr_t* given, Thread& thread) {
  pthread_attr_t usual;
  if (given == nullptr) HEAPLEDGER_NEXT(pthread_attr_init)(&usual);
  const pthread_attr_t* attributes = given != nullptr ? given : &usual;
  void* lowest = nullptr;
  size_t bytes = 0;
  HEAPLEDGER_NEXT(pthread_attr_getstack).get_even_if_late()(attributes, &lowest, &bytes);
  thread.has_own_stack = address_of(lowest) + bytes != 0;
  HEAPLEDGER_NEXT(pthread_attr_getstacksize)
      .get_even_if_late()(attributes, &thread.start_stack_bytes);
}

Thread* prepare(const pthread_attr_t* attributes, Routine routine, void* argument,
                const arch::Frame& caller) {
  const Gate gate;
  Thread* thread = gate ? threads::claim() : nullptr;
  if (thread == nullptr) return nullptr;
  Thread& creator = gate.thread();
  // A pool's workers start one another. What matters is the call that started the first.
  const bool is_sibling = creator.start_routine == routine && creator.origin != 0;
  thread->origin = is_sibling ? creator.origin : sites::stack_at(creator, caller);
  thread->start_routine = routine;
  thread->start_argument = argument;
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

}  // namespace heapledger
