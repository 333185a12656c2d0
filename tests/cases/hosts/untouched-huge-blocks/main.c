#include <sys/resource.h>

#include "check.h"

NOINLINE static void leak_at_end(void) { LEAK(691); }

int main(void) {
  const size_t size = 1 << 30;
  char* volatile zeroed = calloc(1, size);
  check(zeroed && zeroed[size / 2] == 0, "calloc");
  free(zeroed);
  char* volatile grown = malloc(size / 2);
  grown[size / 4] = 7;
  grown = realloc(grown, size);
  check(grown && grown[size / 4] == 7, "realloc");
  free(grown);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  check(usage.ru_maxrss < 200 << 10, "under 200 MiB resident");
  leak_at_end();
  return failures;
}
