#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_text(void) {
  void* block = calloc(1, 13);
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
  char* text = make_text();
  fill(text, 'x', 14); /* BUG: one too many. */
  release(text);
  return 0;
}
