#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>
#include "check.h"

enum { THREADS = 3, CHILDREN = 40 };

static atomic_int stop, damaged;

NOINLINE static void leak_in_child(void) { LEAK(4106); }

static void* keep_allocating(void* unused) {
  while (!stop) {
    damaged |= !churn(500);
    usleep(20);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  char* volatile inherited = strdup("inherited");
  for (int i = 0; i < THREADS; i++)
    if (pthread_create(&threads[i], NULL, keep_allocating, NULL) != 0) return 1;

  int clean = 0;
  for (int i = 1; i <= CHILDREN; i++) {
    pid_t child = fork();
    if (child == 0) {
      int ok = churn(200) && !strcmp(inherited, "inherited");
      free(inherited);
      if (i == CHILDREN) leak_in_child();
      exit(!ok);
    }
    int status;
    clean += waitpid(child, &status, 0) == child && status == 0;
  }

  stop = 1;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  free(inherited);
  check(clean == CHILDREN, "every child exits cleanly");
  check(!damaged, "threads' blocks stay intact");
  return failures;
}
