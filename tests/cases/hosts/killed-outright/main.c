#include <signal.h>

#include "check.h"

NOINLINE static void leak_before_kill(void) { LEAK(661); }

int main(void) {
  check(churn(5000), "allocation");
  leak_before_kill();
  raise(SIGKILL);
}
