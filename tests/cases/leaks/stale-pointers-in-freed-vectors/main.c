#include <pthread.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_element(void) {
  void* block = calloc(1, 40);
  KEEP(block);
  return block;
}

static FRAME void* fill_and_drop(void* unused) {
  void** vector = NULL;
  for (size_t count = 0, capacity = 0; count < 20000; count++) {
    if (count == capacity) vector = realloc(vector, (capacity = 2 * capacity + 1) * sizeof *vector);
    vector[count] = make_element();
  }
  KEEP(vector);
  free(vector); /* BUG: the elements are not freed. */
  scrub();
  return unused;
}

static FRAME void work(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, fill_and_drop, NULL);
  pthread_join(thread, NULL);
  fill_and_drop(NULL);
}

int main(void) {
  work();
  scrub();
  return 0;
}
