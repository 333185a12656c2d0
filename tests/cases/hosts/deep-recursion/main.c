
#include "check.h"

NOINLINE static void leak_at_bottom(void) { LEAK(431); }

NOINLINE static int descend(int depth) {
  void* volatile block = malloc(8);
  free(block);
  if (depth == 0) {
    leak_at_bottom();
    return 0;
  }
  volatile int below = descend(depth - 1);
  return below + 1;
}

int main(void) {
  check(descend(50000) == 50000, "depth");
  return failures;
}
