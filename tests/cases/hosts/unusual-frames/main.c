#include <alloca.h>

#include "check.h"

void based_on_register(void (*callback)(void));
void based_on_expression(void (*callback)(void));
void without_cfi(void (*callback)(void));

NOINLINE static void leak_below_known_frames(void) { LEAK(421); }

NOINLINE static void leak_below_unknown_frame(void) { LEAK(422); }

NOINLINE static void with_alloca(int size) {
  sink = memset(alloca(size), 0x41, size);
  leak_below_known_frames();
  sink = NULL;
}

NOINLINE static void realigned(int size) {
  _Alignas(256) char fixed[256];
  char variable[size];
  sink = fixed;
  sink = variable;
  with_alloca(size);
  sink = NULL;
}

NOINLINE static void outermost(int size) {
  realigned(size);
  based_on_register(leak_below_known_frames);
  based_on_expression(leak_below_known_frames);
  sink = NULL;
}

int main(void) {
  for (int i = 1; i <= 10; i++) outermost(i * 333);
  without_cfi(leak_below_unknown_frame);
  check(churn(10), "done");
  return failures;
}
