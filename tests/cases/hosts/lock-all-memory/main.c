#include <sys/mman.h>

#include "check.h"

// Not getrusage, which also counts the program that started this one.
static long peak_resident_kib(void) {
  char line[256];
  long kib = 1L << 40;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
  fclose(status);
  return kib;
}

NOINLINE static void leak_while_locked(void) { LEAK(831); }

int main(void) {
  printf("locked: %d\n", mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  leak_while_locked();
  check(churn(200), "allocation");
  check(peak_resident_kib() < 256 << 10, "under 256 MiB resident");
  return failures;
}
