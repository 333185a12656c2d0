#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_empty(void) {
  void* block = calloc(1, 0);
  KEEP(block);
  return block;
}

static FRAME void* make_buffer(void) {
  void* block = calloc(1, 100);
  KEEP(block);
  return block;
}

static FRAME char* shrink(void* old) {
  char* block = realloc(old, 96);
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
  char *empty = make_empty(), *shrunk = shrink(make_buffer());
  fill(empty, 1, 1); /* BUG: both are outside their blocks. */
  fill(shrunk + 96, 1, 4);
  release(empty);
  release(shrunk);
  return 0;
}
