#include <errno.h>
#include <stdint.h>
#include "check.h"

static volatile size_t largest = SIZE_MAX;

NOINLINE static void leak_kept_by_failed_realloc(void) { sink = calloc(1030, 4); }

static int refused(void* block) {
  int ok = !block && errno == ENOMEM;
  errno = 0;
  return ok;
}

int main(void) {
  check(errno == 0, "errno is zero at start");
  errno = EDOM;
  check(churn(20000) && errno == EDOM, "successful calls keep errno");

  void *first = malloc(0), *second = realloc(NULL, 0);
  check(first && second && first != second, "zero-size blocks are distinct");
  free(first);
  free(second);
  check(realloc(malloc(10), 0) == NULL, "realloc to zero frees");

  int all_refused = 1;
  errno = 0;
  for (size_t below = 0; below < 256; below++) all_refused &= refused(malloc(largest - below));
  check(all_refused, "sizes near SIZE_MAX are refused");
  check(refused(calloc(largest / 2 + 2, 2)), "calloc overflow is refused");
  check(refused(reallocarray(NULL, largest / 4 + 2, 4)), "reallocarray overflow is refused");

  leak_kept_by_failed_realloc();
  strcpy(sink, "still here");
  check(refused(realloc(sink, largest - 8)) && refused(realloc(sink, largest / 16)) &&
            !strcmp(sink, "still here"),
        "failed realloc keeps the block");
  sink = NULL;
  return failures;
}
