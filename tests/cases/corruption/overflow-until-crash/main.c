#include <stdlib.h>

#include "support.h"

static FRAME void* make_output(void) {
  void* block = calloc(1, 300);
  KEEP(block);
  return block;
}

static FRAME void* make_neighbour(void) {
  void* block = calloc(1, 300);
  KEEP(block);
  return block;
}

static FRAME void run_away(volatile char* next) {
  for (;;) *next++ = 0x41;
}

int main(void) {
  char* output = make_output();
  for (int i = 0; i < 20; i++) make_neighbour();
  run_away(output); /* BUG: no end. */
}
