#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

NOINLINE static void leak_through_wrapper(void) { LEAK(521); }

int main(void) {
  const volatile long* calls = dlsym(RTLD_DEFAULT, "wrapped_calls");
  if (!calls) return 1;
  long before = *calls;
  leak_through_wrapper();
  /* Guarded blocks are mapped directly, so they pass no wrapper. */
  const char* guard = getenv("HEAPLEDGER_GUARD");
  check(*calls > before || (guard && *guard), "the wrapper saw the call");
  check(churn(1000), "allocation");
  return failures;
}
