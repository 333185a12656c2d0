#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(681); }

enum { kSize = 65536 }; /* A whole number of pages everywhere. */

int main(void) {
  char* blocks[4];
  for (int i = 0; i < 4; i++) blocks[i] = memset(aligned_alloc(getpagesize(), kSize), 1, kSize);
  check(madvise(blocks[0], kSize, MADV_DONTNEED) == 0 && blocks[0][5] == 0, "discarded");
  check(madvise(blocks[1], kSize, MADV_DONTFORK) == 0, "hidden from children");
  check(mlock(blocks[2], kSize) == 0, "locked");
  check(mmap(blocks[3], kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == blocks[3],
        "mapped over");
  pid_t child = fork();
  if (child == 0) {
    leak_in_child();
    exit(0);
  }
  check(status_of(child) == 0, "child");
  madvise(blocks[1], kSize, MADV_DOFORK);
  munlock(blocks[2], kSize);
  for (int i = 0; i < 4; i++) free(blocks[i]);
  return failures;
}
