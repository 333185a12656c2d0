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

static FRAME void* make_third(void) {
  void* block = calloc(1, 72);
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
  char *first = make_first(), *second = make_second(), *third = make_third();
  /* BUG: one of each. */
  fill(first, 1, 41);
  release(first);
  fill(second - 2, 1, 2);
  release(second);
  release(third);
  release(third);
  return 0;
}
