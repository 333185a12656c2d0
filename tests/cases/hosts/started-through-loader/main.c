
#include "check.h"

NOINLINE static void leak_in_program(void) { LEAK(611); }

int main(int argc, char** argv) {
  void (*volatile release)(void*) = free;
  void* (*volatile allocate)(size_t) = malloc;
  release(allocate(10));
  leak_in_program();
  check(churn(10), argv[argc - 1]);
  return failures;
}
