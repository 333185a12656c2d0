#include <stdlib.h>

#include "support.h"

enum { SIDE = 1024 };

static FRAME unsigned* make_image(void) {
  unsigned* block = malloc(SIDE * SIDE * sizeof *block);
  KEEP(block);
  return block;
}

static FRAME void plot(unsigned* image, int x, int y) { image[y * SIDE + x] = 0x11223344; }

int main(void) {
  unsigned* image = make_image();
  for (int x = 1; x <= SIDE; x++) /* BUG: columns are numbered from 0. */
    plot(image, x, SIDE - 1);
  free(image);
  return 0;
}
