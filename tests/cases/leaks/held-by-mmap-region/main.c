#include <stdlib.h>
#include <sys/mman.h>

#include "support.h"

enum { ARENA_BYTES = 1 << 20 };

static void** volatile arena;

static FRAME void fill_arena(void) {
  arena[0] = calloc(1, 120);
  arena[5000] = calloc(1, 120);
  arena[ARENA_BYTES / sizeof(void*) - 1] = calloc(1, 120);
}

int main(void) {
  arena = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (arena == MAP_FAILED) return 2;
  fill_arena();
  scrub();
  return 0;
}
