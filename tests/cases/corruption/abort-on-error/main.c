#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_first(void) {
  void* block = calloc(1, 40);
  KEEP(block);
  return block;
}

static FRAME void* make_second(void) {
  void* block = calloc(1, 56);
  KEEP(block);
  return block;
}

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  char* first = make_first();
  fill(first, 1, 41); /* BUG: one too many. */
  release(first);
  char* second = make_second();
  release(second);
  release(second); /* BUG: already freed. */
  return 0;
}
