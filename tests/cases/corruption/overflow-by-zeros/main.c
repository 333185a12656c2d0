#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_row(void) {
  void* block = calloc(1, 256);
  KEEP(block);
  return block;
}

static FRAME void* make_neighbour(void) {
  void* block = calloc(1, 256);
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
  void* neighbours[8];
  char* row = make_row();
  for (int i = 0; i < 8; i++) neighbours[i] = make_neighbour();
  fill(row, 0, 256 * sizeof(int)); /* BUG: the size is in bytes already. */
  for (int i = 7; i >= 0; i--) release(neighbours[i]);
  release(row);
  return 0;
}
