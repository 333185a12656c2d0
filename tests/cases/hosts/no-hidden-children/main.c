#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_at_end(void) { LEAK(651); }

static volatile sig_atomic_t child_signals;

static void on_child(int number) { child_signals += number == SIGCHLD; }

int main(void) {
  signal(SIGCHLD, on_child);
  check(churn(2000), "allocation");
  check(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && !child_signals, "no children");
  int ends[2];
  char byte;
  if (pipe(ends) != 0) return 1;
  pid_t child = fork();
  if (child == 0) {
    churn(100);
    close(ends[1]);
    pause();
  }
  close(ends[1]);
  check(read(ends[0], &byte, 1) == 0, "end of file");
  check(kill(child, SIGKILL) == 0 && status_of(child) == 128 + SIGKILL, "killed");
  leak_at_end();
  return failures;
}
