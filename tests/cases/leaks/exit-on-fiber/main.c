#include <stdlib.h>
#include <ucontext.h>

#include "support.h"

static FRAME void* make_on_main_stack(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_on_fiber(void) {
  void* block = calloc(1, 104);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static ucontext_t main_context, fiber;

static void run_fiber(void) {
  void* volatile held = make_on_fiber();
  exit(held == NULL);
}

static FRAME void work(void) {
  make_lost(); /* BUG: dropped. */
  scrub();
  void* volatile held = make_on_main_stack();
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = calloc(1, 32768), .ss_size = 32768};
  makecontext(&fiber, run_fiber, 0);
  swapcontext(&main_context, &fiber);
  free(held);
}

int main(void) {
  work();
  return 1;
}
