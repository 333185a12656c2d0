#include <signal.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(321); }

NOINLINE static void leak_in_parent(void) { LEAK(322); }

static void die_of(int number) {
  int ends[2];
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  signal(number, SIG_DFL);
  if (number != SIGPIPE)
    kill(getpid(), number);
  else if (pipe(ends) == 0 && close(ends[0]) == 0)
    write(ends[1], "x", 1);
  _exit(1);
}

int main(void) {
  const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGALRM, SIGUSR1, SIGPIPE};
  for (int i = 0; i < 6; i++) {
    pid_t child = fork();
    if (child == 0) {
      leak_in_child();
      die_of(numbers[i]);
    }
    check(status_of(child) == 128 + numbers[i], "the child died of its signal");
  }
  leak_in_parent();
  die_of(SIGTERM);
}
