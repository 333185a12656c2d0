#include <stdlib.h>

#include "support.h"

struct link {
  struct link* next;
  char label[40];
};

static FRAME void make_ring(void) {
  struct link* a = calloc(1, sizeof *a);
  struct link* b = calloc(1, sizeof *b);
  struct link* c = calloc(1, sizeof *c);
  a->next = b;
  b->next = c;
  c->next = a;
  KEEP(a); /* BUG: only the ring refers to the ring. */
}

static FRAME void make_self_loop(void) {
  struct link* only = calloc(1, sizeof *only);
  only->next = only;
  KEEP(only); /* BUG: dropped. */
}

int main(void) {
  make_ring();
  make_self_loop();
  scrub();
  return 0;
}
