#include <stdlib.h>

#include "support.h"

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static void* volatile kept[2];

static FRAME void work(void) {
  void** table = malloc(400);
  table[30] = make_lost();
  KEEP(table);
  free(table); /* BUG: the entry is not freed. */
  kept[0] = malloc(400);
  table = calloc(1, 400);
  table[49] = make_lost();
  KEEP(table);
  kept[1] = realloc(table, 392); /* BUG: nor is this one. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
