#include <pthread.h>

#include "check.h"

NOINLINE static void leak_in_thread(void) { LEAK(371); }

static void* worker(void* intact) {
  leak_in_thread();
  return churn(500) ? intact : NULL;
}

int main(void) {
  pthread_t threads[16];
  int all = 1;
  for (int i = 0; i < 16; i++)
    if (pthread_create(&threads[i], NULL, worker, &all) != 0) return 1;
  for (int i = 0; i < 16; i++) {
    void* result;
    all &= pthread_join(threads[i], &result) == 0 && result;
  }
  check(all, "threads");
  sink = malloc(64 << 20);
  check(sink != NULL, "64 MiB still fit");
  free(sink);
  return failures;
}
