#include <malloc.h>

#include "check.h"

NOINLINE static void leak_at_end(void) { LEAK(551); }

void* __libc_malloc(size_t size);
void __libc_free(void* block);

int main(void) {
  check(mallopt(M_MMAP_THRESHOLD, 4096) && mallopt(M_TRIM_THRESHOLD, 0) && mallopt(M_PERTURB, 0x55),
        "mallopt");
  struct mallinfo2 before = mallinfo2();
  char* volatile block = calloc(1, 8 << 20);
  struct mallinfo2 after = mallinfo2();
  check(after.uordblks + after.hblkhd >= before.uordblks + before.hblkhd + (8 << 20),
        "mallinfo2 sees the block");
  check(churn(1000) && malloc_trim(0) >= 0 && block[12345] == 0, "malloc_trim");
  free(block);
  FILE* null = fopen("/dev/null", "w");
  check(malloc_info(0, null) == 0 && fclose(null) == 0, "malloc_info");
  free(__libc_malloc(100));
  __libc_free(malloc(100));
  leak_at_end();
  return failures;
}
