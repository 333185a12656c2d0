#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_held(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static FRAME void* make_filler(void) {
  void* block = calloc(1, 100000);
  KEEP(block);
  return block;
}

static FRAME void work(void) {
  for (int i = 0; i < 3; i++) {
    void** area = sbrk(8192);
    area[100] = make_held();
    void* fillers[4];
    for (int j = 0; j < 4; j++) fillers[j] = make_filler();
    for (int j = 0; j < 4; j++) free(fillers[j]);
  }
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
