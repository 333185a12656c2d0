#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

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
  const size_t page = getpagesize();
  char* pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(pages, 2 * page);
  /* BUG: none of these came from malloc. */
  free_global(global);
  free_literal("literal");
  free_mapping(pages + 2 * page);
  free_unmapped(pages + page + 64);
  free_integer((void*)16);
  return 0;
}
