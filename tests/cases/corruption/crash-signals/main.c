#define _GNU_SOURCE
#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static volatile int zero;
static void (*volatile unset_callback)(void);

static FRAME void divide(void) {
  KEEP(100 / zero);
  raise(SIGFPE); /* On aarch64 the result is just 0. */
  FENCE();
}

static FRAME void trap(void) { __builtin_trap(); }

static FRAME void read_past_file(void) {
  KEEP(*(volatile char*)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0));
}

static FRAME void fail_assertion(void) { assert(zero); }

static FRAME void call_null(void) {
  unset_callback();
  FENCE();
}

int main(void) {
  void (*const faults[])(void) = {divide, trap, read_past_file, fail_assertion, call_null};
  for (int i = 0; i < 5; i++) {
    if (fork() == 0) {
      faults[i]();
      _exit(0);
    }
    wait(NULL);
  }
  return 0;
}
