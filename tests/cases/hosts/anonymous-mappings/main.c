#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "check.h"

enum { kPage = 65536 }; /* A whole number of pages everywhere. */

static char* map(void* where, int pages, int flags, int fd) {
  return mmap(where, pages * kPage, PROT_READ, MAP_PRIVATE | flags, fd, 0);
}

int main(void) {
  char* holed = map(NULL, 16, MAP_ANONYMOUS, -1); /* 12 pages remain. */
  munmap(holed + 4 * kPage, 3 * kPage);
  munmap(holed + 15 * kPage, kPage - 1);

  char* grown = mremap(map(NULL, 4, MAP_ANONYMOUS, -1), 4 * kPage, 64 * kPage, MREMAP_MAYMOVE);
  check(mremap(grown, 64 * kPage, 40 * kPage, 0) == grown, "mremap"); /* 40 remain. */

  char* covered = map(NULL, 20, MAP_ANONYMOUS, -1); /* 18 remain. */
  map(covered + 2 * kPage, 5, MAP_ANONYMOUS | MAP_FIXED, -1);
  map(covered + 10 * kPage, 2, MAP_FIXED, open("main", O_RDONLY));

  check(munmap(covered + 1, kPage) == -1 && errno == EINVAL, "unaligned munmap");
  check(map(NULL, 0, MAP_ANONYMOUS, -1) == MAP_FAILED && errno == EINVAL, "empty mmap");
  sink = malloc(4 << 20);
  return failures;
}
