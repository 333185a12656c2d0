#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_key(void) {
  void* block = calloc(1, 64);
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
  char* key = make_key();
  release(key);
  fill(key, 0, 64); /* BUG: already freed. */
  return 0;
}
