#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

static FRAME void parse(void) {
  char name[16];
  fill(name, 0x41, 200); /* BUG: it has 16 bytes. */
  KEEP(malloc(10));
}

int main(void) {
  parse();
  return 0;
}
