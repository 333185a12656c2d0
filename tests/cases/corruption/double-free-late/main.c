#include <pthread.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_job(void) {
  void* block = calloc(1, 120);
  KEEP(block);
  return block;
}

static FRAME void finish_job(void* block) {
  free(block);
  FENCE();
}

static FRAME void cancel_job(void* block) {
  free(block);
  FENCE();
}

static FRAME void other_work(int rounds) {
  for (int i = 0; i < rounds; i++) {
    void* block = malloc(16 + i % 200);
    KEEP(block);
    free(block);
  }
}

static void* canceller(void* job) {
  cancel_job(job); /* BUG: already freed. */
  return NULL;
}

int main(void) {
  void* job = make_job();
  finish_job(job);
  other_work(5000);
  pthread_t thread;
  pthread_create(&thread, NULL, canceller, job);
  return pthread_join(thread, NULL);
}
