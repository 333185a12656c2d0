#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_thread(void) { LEAK(511); }

static void* worker(void* unused) {
  leak_in_thread();
  churn(500);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  /* tcmalloc has no fork handlers: even natively, the child may find one of its locks held. */
  const int joins_first = dlsym(RTLD_DEFAULT, "tc_malloc") != NULL;
  if (joins_first) pthread_join(thread, NULL);
  pid_t child = fork();
  if (child == 0) exit(!churn(500));
  check(status_of(child) == 0 && (joins_first || pthread_join(thread, NULL) == 0),
        "thread and child");
  return failures;
}
