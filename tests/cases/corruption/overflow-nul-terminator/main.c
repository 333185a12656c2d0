#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME char* reserve_name(const char* name) {
  char* copy = malloc(strlen(name)); /* BUG: no room for the terminator. */
  KEEP(copy);
  return copy;
}

static FRAME void copy_name(char* copy, const char* name) {
  strcpy(copy, name);
  FENCE();
}

int main(void) {
  const char* name = "sixteen-letters!";
  char* copy = reserve_name(name);
  copy_name(copy, name);
  free(copy);
  return 0;
}
