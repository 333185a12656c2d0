#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_name(void) {
  void* block = calloc(1, 31);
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
  for (int i = 0; i < 500; i++) {
    char* name = make_name();
    fill(name, 'a', 32); /* BUG: one too many. */
    release(name);
  }
  return 0;
}
