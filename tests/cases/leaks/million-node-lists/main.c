#include <stdlib.h>

#include "support.h"

static void* volatile kept;

static FRAME void* chain(int count, int forwards) {
  void** first = calloc(1, 16);
  void** last = first;
  while (--count) {
    void** node = calloc(1, 16);
    if (forwards)
      *last = node;
    else
      *node = last;
    last = node;
  }
  return forwards ? first : last;
}

static FRAME void keep_list(void) { kept = chain(400000, 0); }

static FRAME void lose_lists(void) {
  KEEP(chain(300000, 0));
  KEEP(chain(300000, 1));
}

static FRAME void work(void) {
  keep_list();
  lose_lists();
  FENCE();
}

int main(void) {
  work();
  scrub();
  return 0;
}
