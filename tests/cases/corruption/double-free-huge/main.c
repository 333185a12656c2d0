#include <stdlib.h>

#include "support.h"

static FRAME void* make_image(void) {
  void* block = calloc(1, 64 << 20);
  KEEP(block);
  return block;
}

static FRAME void close_image(void* block) {
  free(block);
  FENCE();
}

static FRAME void close_again(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  void* image = make_image();
  close_image(image);
  close_again(image); /* BUG: already freed. */
  return 0;
}
