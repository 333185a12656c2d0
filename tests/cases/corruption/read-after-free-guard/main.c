#include <stdlib.h>

#include "support.h"

static FRAME void* make_entry(void) {
  void* block = calloc(1, 333);
  KEEP(block);
  return block;
}

static FRAME void evict(void* block) {
  free(block);
  FENCE();
}

static FRAME int peek(const char* byte) { return *byte; }

static FRAME void other_work(int rounds) {
  for (int i = 0; i < rounds; i++) {
    void* block = malloc(16 + i % 200);
    KEEP(block);
    free(block);
  }
}

int main(void) {
  char* entry = make_entry();
  evict(entry);
  other_work(1000);
  return peek(entry + 40); /* BUG: already freed. */
}
