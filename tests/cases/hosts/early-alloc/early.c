#include <string.h>

static char* greeting;

__attribute__((constructor)) static void make_greeting(void) {
  greeting = strdup("from a constructor");
}

char* take_greeting(void) { return greeting; }
