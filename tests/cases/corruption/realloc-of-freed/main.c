#include <stdlib.h>

#include "support.h"

static FRAME void* make_buffer(void) {
  void* block = calloc(1, 150);
  KEEP(block);
  return block;
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

static FRAME void grow(void* block) { KEEP(realloc(block, 300)); }

int main(void) {
  void* buffer = make_buffer();
  release(buffer);
  grow(buffer); /* BUG: already freed. */
  return 0;
}
