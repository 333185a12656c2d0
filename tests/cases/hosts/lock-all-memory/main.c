#include <sys/mman.h>
#include <sys/resource.h>

#include "check.h"

NOINLINE static void leak_while_locked(void) { LEAK(831); }

int main(void) {
  printf("locked: %d\n", mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  leak_while_locked();
  check(churn(200), "allocation");
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  check(usage.ru_maxrss < 256 << 10, "under 256 MiB resident");
  return failures;
}
