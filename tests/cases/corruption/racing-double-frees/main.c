#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_shared(void) {
  void* block = calloc(1, 40);
  KEEP(block);
  return block;
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

enum { kCount = 2000 };
static void* blocks[kCount];
static atomic_int arrivals;

static void* worker(void* unused) {
  for (int i = 0; i < kCount; i++) {
    arrivals++;
    for (int spins = 0; spins < 20000 && arrivals < 2 * (i + 1); spins++) {
    }
    release(blocks[i]); /* BUG: both do. */
  }
  return unused;
}

int main(void) {
  for (int i = 0; i < kCount; i++) blocks[i] = make_shared();
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  worker(NULL);
  return pthread_join(thread, NULL);
}
