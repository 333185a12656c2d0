#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include "check.h"

enum { FIBERS = 4, PAGE = 65536, STACK_BYTES = 65536 };

static ucontext_t scheduler, fibers[FIBERS];
static int finished;

NOINLINE static void leak_on_fiber(void) { LEAK(4114); }

NOINLINE static void run_fiber(int id) {
  char* volatile kept = strdup("kept");
  int intact = churn(200);
  swapcontext(&fibers[id], &scheduler);
  intact &= churn(200) && !strcmp(kept, "kept");
  free(kept);
  if (id == 2) leak_on_fiber();
  finished += intact;
}

NOINLINE static int make_fiber(int id) {
  char* area = mmap(NULL, STACK_BYTES + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED || mprotect(area + PAGE, STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
    return 0;
  memset(area + PAGE, 0x6b, STACK_BYTES);
  getcontext(&fibers[id]);
  fibers[id].uc_stack = (stack_t){.ss_sp = area + PAGE, .ss_size = STACK_BYTES};
  fibers[id].uc_link = &scheduler;
  makecontext(&fibers[id], (void (*)(void))run_fiber, 1, id);
  return 1;
}

static void* resume_all(void* unused) {
  for (int id = 0; id < FIBERS; id++) swapcontext(&scheduler, &fibers[id]);
  return NULL;
}

int main(void) {
  for (int id = 0; id < FIBERS; id++)
    if (!make_fiber(id)) return 1;
  resume_all(NULL);
  check(finished == 0, "fibers pause half way");
  pthread_t thread;
  check(!pthread_create(&thread, NULL, resume_all, NULL) && !pthread_join(thread, NULL),
        "second thread resumes them");
  check(finished == FIBERS, "fibers finish with their blocks intact");
  return failures;
}
