#include <pthread.h>
#include <ucontext.h>

#include "check.h"

NOINLINE static void leak_on_fiber(void) { LEAK(721); }

static ucontext_t fiber, scheduler;

NOINLINE static void run_fiber(void) {
  for (;;) {
    void* volatile block = malloc(100);
    leak_on_fiber();
    swapcontext(&fiber, &scheduler);
    free(block);
  }
}

static void* resume(void* unused) {
  churn(10);
  swapcontext(&scheduler, &fiber);
  churn(10);
  return unused;
}

int main(void) {
  static char stack[16384];
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&fiber, run_fiber, 0);
  for (int i = 0; i < 10; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, resume, NULL);
    pthread_join(thread, NULL);
  }
  check(churn(10), "done");
  return failures;
}
