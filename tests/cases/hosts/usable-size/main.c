#include <malloc.h>
#include "check.h"

NOINLINE static void leak_filled_to_capacity(void) {
  sink = malloc(4118);
  memset(sink, 'x', malloc_usable_size(sink));
  sink = NULL;
}

static int fill_grow_and_free(char* block, size_t asked) {
  size_t capacity = malloc_usable_size(block);
  if (!block || capacity < asked) return 0;
  memset(block, 'u', capacity);
  int kept = malloc_usable_size(block) == capacity;
  block = realloc(block, 2 * capacity + 64);
  for (size_t i = 0; kept && i < capacity; i++) kept = block[i] == 'u';
  free(block);
  return kept;
}

int main(void) {
  int small = 1, aligned = 1;
  for (size_t size = 1; size <= 300; size++) {
    small &= fill_grow_and_free(malloc(size), size);
    aligned &= fill_grow_and_free(memalign(128, size), size);
  }
  check(malloc_usable_size(NULL) == 0, "null has no capacity");
  check(small, "small blocks");
  check(aligned, "aligned blocks");
  check(fill_grow_and_free(calloc(1, 1000001), 1000001), "large block");
  check(fill_grow_and_free(strdup("from libc"), 10), "block from strdup");
  leak_filled_to_capacity();
  return failures;
}
