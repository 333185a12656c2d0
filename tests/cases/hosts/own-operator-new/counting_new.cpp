#include <cstdlib>
#include <new>

constexpr std::size_t kPrefix = 16;

long news, deletes;

void* operator new(std::size_t size) {
  auto* start = static_cast<char*>(std::malloc(kPrefix + size));
  if (!start) throw std::bad_alloc();
  news++;
  return start + kPrefix;
}

void operator delete(void* block) noexcept {
  if (!block) return;
  deletes++;
  std::free(static_cast<char*>(block) - kPrefix);
}
