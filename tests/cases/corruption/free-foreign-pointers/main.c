#include <stdlib.h>
#include <sys/mman.h>

#include "support.h"

static _Alignas(16) char global[64];

static FRAME void free_global(void* block) {
  free(block);
  FENCE();
}

static FRAME void free_literal(void* block) {
  free(block);
  FENCE();
}

static FRAME void free_mapping(void* block) {
  free(block);
  FENCE();
}

static FRAME void free_unmapped(void* block) {
  free(block);
  FENCE();
}

static FRAME void free_integer(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  char* pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(pages, 2 * 4096);
  /* BUG: none of these came from malloc. */
  free_global(global);
  free_literal("literal");
  free_mapping(pages + 2 * 4096);
  free_unmapped(pages + 4096 + 64);
  free_integer((void*)16);
  return 0;
}
