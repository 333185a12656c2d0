#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void fill_usable(void* block) {
  memset(block, 'u', malloc_usable_size(block));
  KEEP(block);
}

static FRAME void exercise(size_t size) {
  void* block = malloc(size);
  if (malloc_usable_size(block) < size) abort();
  fill_usable(block);
  block = realloc(block, 2 * size + 3);
  fill_usable(block);
  free(block);
  FENCE();
}

int main(void) {
  static const size_t sizes[] = {1, 13, 16, 24, 100, 1798, 4096, (1 << 20) + 1};
  for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) exercise(sizes[i]);
  return 0;
}
