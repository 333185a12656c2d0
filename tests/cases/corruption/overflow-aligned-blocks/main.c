#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME char* make_tile(void) {
  void* block;
  return posix_memalign(&block, 64, 100) ? NULL : block;
}

static FRAME char* make_page(void) {
  char* block = aligned_alloc(4096, 4096);
  KEEP(block);
  return block;
}

static FRAME char* make_line(void) {
  char* block = aligned_alloc(256, 512);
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
  char *tile = make_tile(), *page = make_page(), *line = make_line();
  fill(tile + 100, 0, 1); /* BUG: each of these is outside its block. */
  fill(page + 4096, 0, 1);
  fill(line - 1, 0, 1);
  release(tile);
  release(page);
  release(line);
  return 0;
}
