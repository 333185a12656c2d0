#include <stdlib.h>

#include "support.h"

static FRAME void* make_line(void) {
  void* block = calloc(1, 80);
  KEEP(block);
  return block;
}

static FRAME void drop_cursor(void* block) {
  free(block);
  FENCE();
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  char* line = make_line();
  drop_cursor(line + 16); /* BUG: not the start. */
  release(line);
  return 0;
}
