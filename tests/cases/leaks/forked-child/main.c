#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_in_parent(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_held_in_child(void) {
  void* block = calloc(1, 104);
  KEEP(block);
  return block;
}

static FRAME void* make_lost_in_child(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static void** volatile inherited[2];

static FRAME void work(void) {
  inherited[0] = make_in_parent();
  inherited[1] = make_in_parent();
  if (fork() != 0) {
    wait(NULL);
    return;
  }
  inherited[0][3] = make_held_in_child();
  free(inherited[1]);
  make_lost_in_child(); /* BUG: dropped. */
  FENCE();
}

int main(void) {
  work();
  scrub();
  return 0;
}
