#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 2, CHILDREN = 10, LARGE = 200000 };

static atomic_int absent = THREADS;

static void* allocate_together(void* unused) {
  --absent;
  while (absent > 0) continue;
  void* volatile block = malloc(LARGE);
  free(block);
  return unused;
}

/* Only the main thread's arena grows by moving the break. */
static int break_moves(void) {
  free(sink = malloc(1));
  const void* before = sbrk(0);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, allocate_together, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  return (const char*)sbrk(0) - (const char*)before >= LARGE;
}

int main(void) {
  int fine = 0;
  for (int i = 0; i < CHILDREN; i++) {
    const pid_t child = fork();
    if (child == 0) _exit(break_moves());
    fine += status_of(child) == 0;
  }
  check(fine == CHILDREN, "threads get arenas of their own, and end");
  return failures;
}
