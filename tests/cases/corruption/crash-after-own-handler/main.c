#include <signal.h>
#include <stdlib.h>
#include <string.h>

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

static FRAME int peek(const char* byte) { return *byte; }

static void on_fault(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

int main(void) {
  signal(SIGSEGV, on_fault);
  fill(make_table(), 1, 68); /* BUG: four too many. */
  return peek(NULL);
}
