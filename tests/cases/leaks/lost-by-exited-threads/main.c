#include <pthread.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_on_stack(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void use_deep_frame(void) {
  void* volatile slots[2048] = {0};
  slots[20] = make_on_stack(); /* BUG: dropped. */
  KEEP(slots);
}

static void* worker(void* unused) {
  use_deep_frame();
  return unused;
}

static FRAME void work(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, worker, NULL);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

int main(void) {
  work();
  scrub();
  return 0;
}
