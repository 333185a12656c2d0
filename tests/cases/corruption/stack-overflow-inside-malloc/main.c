#include <stdlib.h>
#include <sys/resource.h>

#include "support.h"

static FRAME void parse_nested(void* parent) {
  void* node = malloc(24);
  if (node) parse_nested(node); /* BUG: no end. */
  KEEP(parent);
}

int main(void) {
  setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
  parse_nested(NULL);
  return 0;
}
