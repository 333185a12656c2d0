#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_child(void) {
  void* block = calloc(1, 24);
  KEEP(block);
  return block;
}

static void* volatile kept[4];

static FRAME void* make_parent(int kind) {
  const size_t alignments[] = {64, 4096, 1 << 21, 16}, sizes[] = {192, 8192, 1 << 21, 40 << 20};
  void** block;
  if (kind == 3)
    block = calloc(1, sizes[kind]);
  else
    block = memset(aligned_alloc(alignments[kind], sizes[kind]), 0, sizes[kind]);
  block[sizes[kind] / 8 - 1] = make_child();
  return block;
}

static FRAME void keep_all(void) {
  for (int kind = 0; kind < 4; kind++) kept[kind] = make_parent(kind);
}

static FRAME void lose_all(void) {
  for (int kind = 0; kind < 4; kind++) KEEP(make_parent(kind)); /* BUG: dropped. */
}

static FRAME void work(void) {
  keep_all();
  lose_all();
  FENCE();
}

int main(void) {
  work();
  scrub();
  return 0;
}
