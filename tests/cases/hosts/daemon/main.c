#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_before_daemon(void) { LEAK(311); }

NOINLINE static void leak_in_daemon(void) { LEAK(312); }

int main(void) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_t child = fork();
  if (child == 0) {
    leak_before_daemon();
    if (daemon(0, 0) != 0) _exit(1);
    leak_in_daemon();
    exit(churn(100) ? 7 : 1);
  }
  check(status_of(child) == 0, "the daemon's parent");
  int status;
  check(wait(&status) > 0 && WEXITSTATUS(status) == 7, "the daemon");
  check(wait(&status) < 0 && errno == ECHILD, "no other child");
  return failures;
}
