#include <stdlib.h>

#include "support.h"

static FRAME void release_buffer(void* block) {
  free(block);
  FENCE();
}

static FRAME void format_line(size_t length) {
  _Alignas(16) char local[128] = {0};
  char* buffer = length <= 64 ? local + 64 : malloc(length);
  release_buffer(buffer); /* BUG: also done for the local array. */
  FENCE();
}

int main(void) {
  format_line(20);
  return 0;
}
