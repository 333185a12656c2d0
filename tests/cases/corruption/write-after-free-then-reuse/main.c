#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_frame(void) {
  void* block = calloc(1, 100000);
  KEEP(block);
  return block;
}

static FRAME void* make_other(void) {
  void* block = calloc(1, 60000);
  KEEP(block);
  return block;
}

static FRAME void drop_frame(void* block) {
  free(block);
  FENCE();
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

int main(void) {
  char* frame = make_frame();
  drop_frame(frame);
  fill(frame + 70000, 0, 8); /* BUG: already freed. */
  for (int i = 0; i < 5000; i++) release(make_other());
  return 0;
}
