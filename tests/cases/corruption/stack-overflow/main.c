#include <sys/resource.h>

#include "support.h"

static FRAME int recurse(int depth) {
  volatile char frame[200];
  frame[0] = depth;
  return depth < 0 ? 0 : recurse(depth + 1) + frame[0]; /* BUG: no end. */
}

int main(void) {
  setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
  return recurse(0);
}
