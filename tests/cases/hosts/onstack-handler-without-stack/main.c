#include <signal.h>

#include "check.h"

NOINLINE static void leak_in_handler(void) { LEAK(821); }

static void handler(int number) {
  (void)number;
  volatile char frame[1 << 20];
  for (size_t i = sizeof frame; i > 0; i -= 64) frame[i - 1] = 1;
  leak_in_handler();
  check(frame[63] == 1, "large frame");
}

int main(void) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
  sigaction(SIGUSR2, &action, NULL);
  raise(SIGUSR2);
  return failures;
}
