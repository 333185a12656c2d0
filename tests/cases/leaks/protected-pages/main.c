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

enum { kPage = 65536, kWords = kPage / sizeof(void*) }; /* A whole number of pages everywhere. */

static _Alignas(kPage) void* table[3][kWords];
static void* volatile kept_block;

static void hold_behind_hole(void* pages) {
  ((void**)pages)[2 * kWords] = make_held();
  mprotect((char*)pages + kPage, kPage, PROT_NONE);
  mprotect((char*)pages + 2 * kPage, kPage, PROT_READ);
}

static FRAME void work(void) {
  hold_behind_hole(
      mmap(NULL, sizeof table, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  hold_behind_hole(table);
  kept_block = memset(aligned_alloc(kPage, sizeof table), 0, sizeof table);
  hold_behind_hole(kept_block);
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
