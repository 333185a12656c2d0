#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_before_storm(void) { LEAK(631); }

static volatile sig_atomic_t ticks;

static void on_tick(int number) {
  int saved = errno;
  if (++ticks % 20 == 0) {
    pid_t child = _Fork();
    if (child == 0) _exit(number);
    if (status_of(child) != number) _exit(1);
  }
  if (ticks == 200) _exit(0);
  errno = saved;
}

int main(void) {
  leak_before_storm();
  check(signal(SIGALRM, on_tick) != SIG_ERR, "handler");
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  while (churn(100)) {
  }
  return 2;
}
