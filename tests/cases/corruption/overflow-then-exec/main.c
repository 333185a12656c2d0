#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_argument(void) {
  void* block = calloc(1, 50);
  KEEP(block);
  return block;
}

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

int main(void) {
  fill(make_argument(), 'x', 52); /* BUG: two too many. */
  execl("/bin/true", "true", NULL);
  return 1;
}
