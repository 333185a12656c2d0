#include <malloc.h>
#include <cerrno>
#include <cstdint>
#include <new>
#include "check.h"

constexpr size_t kPage = 4096;

NOINLINE static void leak_page_aligned() {
  sink = memalign(kPage, 4119);
  sink = nullptr;
}

NOINLINE static bool is_aligned(void* block, size_t alignment) {
  return block && reinterpret_cast<std::uintptr_t>(block) % alignment == 0;
}

static bool use_and_free(void* block, size_t alignment, size_t size) {
  if (!is_aligned(block, alignment)) return false;
  memset(block, 'a', size);
  auto* grown = static_cast<char*>(realloc(block, size + 5000));
  bool kept = grown && grown[0] == 'a' && grown[size - 1] == 'a';
  free(grown);
  return kept;
}

int main() {
  bool plain = true, c_calls = true, aligned_new = true;
  void* block = nullptr;
  for (size_t size = 16; size < 200; size++) plain &= use_and_free(malloc(size), 16, size);
  for (size_t alignment = 8; alignment <= 2 << 20; alignment *= 2) {
    c_calls &= !posix_memalign(&block, alignment, 100) && use_and_free(block, alignment, 100);
    c_calls &= use_and_free(aligned_alloc(alignment, alignment), alignment, alignment);
    c_calls &= use_and_free(memalign(alignment, 33), alignment, 33);
    block = operator new(100, std::align_val_t(alignment));
    aligned_new &= is_aligned(block, alignment);
    operator delete(block, 100, std::align_val_t(alignment));
  }
  check(plain, "malloc aligns to 16");
  check(c_calls, "posix_memalign, aligned_alloc and memalign");
  check(aligned_new, "aligned operator new");
  check(use_and_free(valloc(100), kPage, 100), "valloc");
  check(use_and_free(pvalloc(100), kPage, kPage), "pvalloc gives a whole page");
  check(posix_memalign(&block, 24, 8) == EINVAL && posix_memalign(&block, 4, 8) == EINVAL,
        "bad alignments are refused");
  leak_page_aligned();
  return failures;
}
