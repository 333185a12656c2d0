#include <pthread.h>
#include <semaphore.h>

#include "check.h"

NOINLINE static void leak_in_thread(void) { LEAK(24); }

static sem_t finished;
static void* handed_on;

static void* worker(void* unused) {
  free(handed_on);
  handed_on = malloc(100);
  leak_in_thread();
  sem_post(&finished);
  return unused;
}

int main(void) {
  sem_init(&finished, 0, 0);
  for (int i = 0; i < 2000; i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, worker, NULL) != 0) return 1;
    if (i % 2)
      pthread_join(thread, NULL);
    else
      pthread_detach(thread);
    sem_wait(&finished);
  }
  free(handed_on);
  check(churn(10), "done");
  return failures;
}
