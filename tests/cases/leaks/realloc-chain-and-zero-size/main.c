#include <stdlib.h>
#include <string.h>

#include "support.h"

static void* volatile sentinel;
static volatile size_t nothing = 0;

static FRAME void* first_buffer(void) {
  void* block = calloc(1, 16);
  KEEP(block);
  return block;
}

static FRAME void* double_buffer(void* buffer, size_t size) {
  buffer = realloc(buffer, size);
  memset(buffer, 0, size);
  KEEP(buffer);
  return buffer;
}

static FRAME void* trim_buffer(void* buffer) {
  buffer = realloc(buffer, 3000);
  KEEP(buffer);
  return buffer;
}

static FRAME void collect(void) {
  void* buffer = first_buffer();
  for (size_t size = 32; size <= 4096; size *= 2) buffer = double_buffer(buffer, size);
  buffer = trim_buffer(buffer);
  KEEP(buffer); /* BUG: dropped. */
}

static FRAME void drop_empty(void) {
  void* empty = malloc(nothing);
  KEEP(empty); /* BUG: dropped. */
}

static FRAME void hold_empty(void) { sentinel = malloc(nothing); }

int main(void) {
  collect();
  drop_empty();
  hold_empty();
  scrub();
  return 0;
}
