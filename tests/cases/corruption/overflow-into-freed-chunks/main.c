#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_row(void) {
  void* block = calloc(1, 100);
  KEEP(block);
  return block;
}

static FRAME void* make_neighbour(void) {
  void* block = calloc(1, 100);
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
  void* neighbours[32];
  char* row = make_row();
  for (int i = 0; i < 32; i++) neighbours[i] = make_neighbour();
  for (int i = 31; i >= 0; i--) release(neighbours[i]);
  fill(row, 'x', 1000); /* BUG: ten rows. */
  for (int i = 0; i < 32; i++) neighbours[i] = make_neighbour();
  release(row);
  return 0;
}
