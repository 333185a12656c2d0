#include <stdlib.h>

#include "support.h"

static FRAME void fill_inclusive(volatile char* block, size_t size) {
  for (size_t i = 0; i <= size; i++) /* BUG: <= */
    block[i] = 'x';
}

/* One function for each size, so that each overrun has its own stack. */
#define OVERRUN(name, size)      \
  static FRAME void name(void) { \
    char* block = malloc(size);  \
    fill_inclusive(block, size); \
    free(block);                 \
    FENCE();                     \
  }

OVERRUN(use_1_bytes, 1)
OVERRUN(use_13_bytes, 13)
OVERRUN(use_16_bytes, 16)
OVERRUN(use_24_bytes, 24)
OVERRUN(use_48_bytes, 48)
OVERRUN(use_4096_bytes, 4096)

int main(void) {
  use_1_bytes();
  use_13_bytes();
  use_16_bytes();
  use_24_bytes();
  use_48_bytes();
  use_4096_bytes();
  return 0;
}
