#include <stdlib.h>

#include "support.h"

enum { kCount = 20000 };

static char* entries[kCount];

static FRAME char* make_entry(size_t size) {
  char* block = calloc(1, size);
  KEEP(block);
  return block;
}

static FRAME void drop_entry(char* block) {
  free(block);
  FENCE();
}

int main(void) {
  for (int i = 0; i < kCount; i++) entries[i] = make_entry(i == kCount - 1 ? 200 : i % 701);
  for (int i = 1; i < kCount; i += 2) drop_entry(entries[i]);
  ((volatile char*)entries[kCount - 1])[100] = 1; /* BUG: already freed. */
  return 0;
}
