#include <stdlib.h>
#include <sys/prctl.h>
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

static void* volatile kept;

static FRAME void work(void) {
  prctl(PR_SET_DUMPABLE, 0);
  kept = make_held();
  make_lost(); /* BUG: dropped. */
  FENCE();
}

int main(void) {
  work();
  scrub();
  _exit(0);
}
