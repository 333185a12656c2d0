
#include "check.h"

static __thread char scratch[5000];

NOINLINE static void leak_in_plugin(void) { LEAK(702); }

int run(void) {
  sink = scratch;
  leak_in_plugin();
  return churn(20);
}
