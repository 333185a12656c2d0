#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_source(void) {
  void* block = calloc(1, 64);
  KEEP(block);
  return block;
}

static FRAME void* make_target(void) {
  void* block = calloc(1, 64);
  KEEP(block);
  return block;
}

static FRAME void* make_neighbour(void) {
  void* block = calloc(1, 64);
  KEEP(block);
  return block;
}

static FRAME void copy(void* to, void* from, size_t size) {
  memcpy(to, from, size);
  FENCE();
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  void* blocks[10];
  for (int i = 0; i < 10; i++)
    blocks[i] = i == 0 ? make_source() : i == 5 ? make_target() : make_neighbour();
  copy(blocks[5], blocks[0], 192); /* BUG: three times the size. */
  for (int i = 0; i < 10; i++) release(blocks[i]);
  return 0;
}
