#include <mimalloc.h>

#include "check.h"

NOINLINE static void leak_with_malloc(void) { LEAK(501); }

int main(void) {
  free(mi_malloc(100));
  mi_free(malloc(100));
  mi_free_size(malloc(64), 64);
  char* block = mi_realloc(strdup("kept"), 4000);
  check(strcmp(block, "kept") == 0, "mi_realloc");
  block = realloc(block, 9000);
  check(mi_usable_size(block) >= 9000, "mi_usable_size");
  block = mi_reallocn(block, 100, 100);
  check(strcmp(block, "kept") == 0, "mi_reallocn");
  free(block);
  mi_heap_t* heap = mi_heap_new();
  free(mi_heap_malloc(heap, 50));
  sink = mi_heap_zalloc(heap, 50);
  mi_heap_destroy(heap);
  mi_collect(1);
  leak_with_malloc();
  return failures;
}
