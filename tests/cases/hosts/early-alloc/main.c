#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include "check.h"

enum { TABLE_BYTES = 300000 };

char* take_greeting(void);

static char* table;
static void* aligned;
static int lookup_failed;

NOINLINE static void leak_before_constructors(void) { LEAK(4101); }

static void preinit(void) {
  table = calloc(TABLE_BYTES, 1);
  lookup_failed = !dlsym(RTLD_DEFAULT, "no_such_symbol") && dlerror();
  if (posix_memalign(&aligned, 256, 100) != 0) aligned = NULL;
  leak_before_constructors();
}

__attribute__((section(".preinit_array"), used)) static void (*preinit_entry)(void) = preinit;

int main(void) {
  check(lookup_failed, "early dlsym failure has a message");
  check(aligned && (uintptr_t)aligned % 256 == 0, "early block is aligned");
  table = realloc(table, 2 * TABLE_BYTES);
  check(table && !table[0] && !table[TABLE_BYTES - 1], "early table can grow");
  char* greeting = realloc(take_greeting(), 1000);
  check(greeting && !strcmp(greeting, "from a constructor"), "constructor's block can grow");
  free(greeting);
  free(table);
  free(aligned);
  return failures;
}
