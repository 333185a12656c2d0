#include <new>

#include "check.h"

static int handler_calls;
static int own_calls;

#ifdef OWN_OPERATORS
void* operator new(size_t size) {
  own_calls++;
  if (void* block = malloc(size)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept {
  own_calls++;
  free(block);
}
void operator delete(void* block, size_t) noexcept {
  own_calls++;
  free(block);
}
#endif

NOINLINE static void leak_in_plugin() {
  sink = new char[471];
  sink = nullptr;
}

extern "C" int run_plugin() {
  long* volatile number = new long;
  delete number;
  leak_in_plugin();
  std::set_new_handler([] {
    handler_calls++;
    std::set_new_handler(nullptr);
  });
  try {
    sink = operator new(size_t{1} << 60);
  } catch (const std::bad_alloc&) {
    std::set_new_handler(nullptr);
    return 100 * own_calls + handler_calls;
  }
  return -1;
}
