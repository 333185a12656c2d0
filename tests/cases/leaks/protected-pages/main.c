#include <stdlib.h>
#include <string.h>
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

static _Alignas(4096) void* table[3][512];
static void* volatile kept_block;

static void hold_behind_hole(void* pages) {
  ((void**)pages)[2 * 512] = make_held();
  mprotect((char*)pages + 4096, 4096, PROT_NONE);
  mprotect((char*)pages + 8192, 4096, PROT_READ);
}

static FRAME void work(void) {
  hold_behind_hole(
      mmap(NULL, sizeof table, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  hold_behind_hole(table);
  kept_block = memset(aligned_alloc(4096, sizeof table), 0, sizeof table);
  hold_behind_hole(kept_block);
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
