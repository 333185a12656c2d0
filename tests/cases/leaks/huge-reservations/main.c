#include <stdlib.h>
#include <sys/mman.h>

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

static void hold_in_reservation(int flags) {
  const size_t size = 16UL << 30;
  char* area =
      mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (area == MAP_FAILED) exit(2);
  *(void**)(area + size / 3 / 8 * 8) = make_held();
}

static FRAME void work(void) {
  hold_in_reservation(MAP_PRIVATE);
  hold_in_reservation(MAP_SHARED);
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
