#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_left(void) {
  void* block = calloc(1, 48);
  KEEP(block);
  return block;
}

static FRAME void* make_right(void) {
  void* block = calloc(1, 48);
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
  char *left = make_left(), *right = make_right();
  fill(left, 'x', 49); /* BUG: one too many, twice. */
  fill(right, 'y', 49);
  release(right);
  release(left);
  return 0;
}
