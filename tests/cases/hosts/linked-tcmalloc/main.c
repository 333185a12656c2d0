#include <gperftools/malloc_extension_c.h>
#include <gperftools/tcmalloc.h>
#include <malloc.h>

#include "check.h"

NOINLINE static void leak_with_malloc(void) { LEAK(491); }

int main(void) {
  free(tc_malloc(100));
  tc_free(malloc(100));
  tc_cfree(calloc(10, 10));
  tc_free_sized(malloc(64), 64);
  char* block = tc_realloc(strdup("kept"), 4000);
  check(strcmp(block, "kept") == 0, "tc_realloc");
  block = realloc(block, 9000);
  check(tc_malloc_size(block) >= 9000 && malloc_usable_size(block) >= 9000, "sizes");
  check(MallocExtension_GetAllocatedSize(block) >= 9000, "MallocExtension");
  free(block);
  free(tc_memalign(4096, 10));
  MallocExtension_ReleaseFreeMemory();
  leak_with_malloc();
  return failures;
}
