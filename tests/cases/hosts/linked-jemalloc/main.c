#include <jemalloc/jemalloc.h>
#include <stdint.h>

#include "check.h"

NOINLINE static void leak_with_malloc(void) { LEAK(481); }

int main(void) {
  char* block = mallocx(100, MALLOCX_ZERO | MALLOCX_ALIGN(256));
  check(block && (uintptr_t)block % 256 == 0 && block[99] == 0, "mallocx");
  free(realloc(block, 3000));
  block = strdup("kept");
  check(sallocx(block, 0) >= 5 && xallocx(block, 5, 0, 0) >= 5, "sallocx and xallocx");
  memset(block + 5, 1, sallocx(block, 0) - 5);
  block = rallocx(block, 5000, MALLOCX_ZERO);
  check(strcmp(block, "kept") == 0 && block[4999] == 0, "rallocx");
  sdallocx(block, 5000, 0);
  sdallocx(malloc(70), 70, 0);
  dallocx(calloc(3, 50), 0);
  block = mallocx(1000, 0);
  check(sallocx(block, 0) >= nallocx(1000, 0), "nallocx promises usable bytes");
  memset(block, 1, nallocx(1000, 0));
  free(block);
  unsigned arena;
  size_t size = sizeof arena;
  check(mallctl("arenas.create", &arena, &size, NULL, 0) == 0, "mallctl");
  free(mallocx(64, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE));
  leak_with_malloc();
  return failures;
}
