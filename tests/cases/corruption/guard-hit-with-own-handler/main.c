#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_table(void) {
  void* block = calloc(1, 64);
  KEEP(block);
  return block;
}

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

static void on_fault(int number) { _exit(number); }

int main(void) {
  signal(SIGSEGV, on_fault);
  fill(make_table(), 1, 80); /* BUG: 16 too many. */
  return 0;
}
