#define _GNU_SOURCE
#include <signal.h>
#include <unistd.h>
#include "check.h"

NOINLINE static void leak_with_signals_blocked(void) { LEAK(4122); }

int main(void) {
  const int signals[] = {SIGHUP,  SIGINT,  SIGUSR1, SIGUSR2, SIGPIPE,
                         SIGALRM, SIGTERM, SIGPROF, SIGRTMIN};
  const int count = sizeof signals / sizeof *signals;
  check(churn(1000), "allocation before blocking");

  sigset_t set;
  sigemptyset(&set);
  for (int i = 0; i < count; i++) sigaddset(&set, signals[i]);
  sigprocmask(SIG_BLOCK, &set, NULL);
  for (int i = 0; i < count; i++) kill(getpid(), signals[i]);

  usleep(100000);
  check(churn(1000), "allocation with signals pending");
  leak_with_signals_blocked();

  int received = 0;
  struct timespec patience = {.tv_nsec = 100000000};
  while (sigtimedwait(&set, NULL, &patience) > 0) received++;
  check(received == count, "each signal is collected exactly once");
  return failures;
}
