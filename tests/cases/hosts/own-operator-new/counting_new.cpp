#include <cstdlib>
#include <new>

constexpr std::size_t prefix = 16;

long news, deletes;

void* operator new(std::size_t size) {
  auto* start = static_cast<char*>(std::malloc(prefix + size));
  if (!start) throw std::bad_alloc();
  news++;
  return start + prefix;
}

void operator delete(void* block) noexcept {
  if (!block) return;
  deletes++;
  std::free(static_cast<char*>(block) - prefix);
}
