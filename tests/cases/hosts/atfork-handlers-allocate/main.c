#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(301); }

void use_library(void);
static atomic_int stop;

static void* worker(void* unused) {
  while (!stop) {
    use_library();
    usleep(50);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  int clean = 1;
  for (int i = 0; i < 8; i++) {
    pid_t child = fork();
    if (child == 0) {
      use_library();
      leak_in_child();
      _exit(0);
    }
    clean &= status_of(child) == 0;
  }
  stop = 1;
  pthread_join(thread, NULL);
  check(clean, "children");
  return failures;
}
