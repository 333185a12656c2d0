#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_spare(void) {
  void* block = calloc(1, 200);
  KEEP(block);
  return block;
}

static FRAME void* make_record(void) {
  void* block = calloc(1, 208);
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
  void* before = make_spare();
  char* record = make_record();
  fill(record - 32, 'x', 100); /* BUG: starts too early. */
  release(record);
  release(before);
  return 0;
}
