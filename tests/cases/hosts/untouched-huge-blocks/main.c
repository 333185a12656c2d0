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
  check(peak_resident_kib() < 200 << 10, "under 200 MiB resident");
  leak_at_end();
  return failures;
}
