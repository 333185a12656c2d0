#include <stdlib.h>

#include "support.h"

static FRAME void* make_held(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static FRAME void descend(int depth) {
  void* held = make_held();
  if (depth == 1) {
    scrub();
    void (*volatile leave)(int) = exit;
    leave(0);
  } else
    descend(depth - 1);
  free(held);
}

static FRAME void work(void) {
  make_lost(); /* BUG: dropped. */
  scrub();
  descend(100);
}

int main(void) {
  work();
  return 1;
}
