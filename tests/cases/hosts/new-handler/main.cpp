#include <new>
#include "check.h"

static volatile std::size_t impossible = std::size_t(1) << 60;
static int handler_calls;

struct OutOfBudget : std::bad_alloc {};

NOINLINE static void leak_in_handler() { LEAK(4116); }

NOINLINE static void leak_after_bad_alloc() {
  sink = new char[5116];
  sink = nullptr;
}

static void give_up_on_third_call() {
  if (++handler_calls == 3) {
    leak_in_handler();
    std::set_new_handler(nullptr);
  }
}

template <class Expected, class Request>
static bool throws(Request request) {
  try {
    sink = request();
  } catch (const Expected&) {
    return true;
  }
  return false;
}

int main() {
  auto plain = [] { return operator new(impossible); };
  auto array = [] { return operator new[](impossible); };
  auto aligned = [] { return operator new(impossible, std::align_val_t(64)); };

  check(throws<std::bad_alloc>(plain), "new throws bad_alloc");
  check(throws<std::bad_alloc>(aligned), "aligned new throws bad_alloc");
  std::set_new_handler(give_up_on_third_call);
  check(throws<std::bad_alloc>(array) && handler_calls == 3, "handler is retried until removed");
  std::set_new_handler([] { throw OutOfBudget(); });
  check(throws<OutOfBudget>(plain), "handler's exception reaches the caller");
  sink = operator new(impossible, std::nothrow);
  check(sink == nullptr, "nothrow new turns it into null");
  leak_after_bad_alloc();
  return failures;
}
