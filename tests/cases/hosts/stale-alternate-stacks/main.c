#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_main(void) { LEAK(801); }

static sem_t ready;

static void* worker(void* mapped) {
  stack_t stack = {.ss_size = 65536};
  stack.ss_sp = mapped
                    ? mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                    : malloc(65536);
  sigaltstack(&stack, NULL);
  if (mapped)
    mmap(stack.ss_sp, 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  else
    free(stack.ss_sp);
  sem_post(&ready);
  for (;;) pause();
}

static void leave_thread_behind(void* mapped) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, mapped);
  sem_wait(&ready);
}

int main(void) {
  sem_init(&ready, 0, 0);
  pid_t child = fork();
  if (child == 0) {
    leave_thread_behind(&ready);
    exit(0);
  }
  check(status_of(child) == 0, "child");
  leave_thread_behind(NULL);
  leak_in_main();
  return failures;
}
