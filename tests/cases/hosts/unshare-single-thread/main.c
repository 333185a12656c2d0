#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#include "check.h"

NOINLINE static void leak_after_unshare(void) { LEAK(4124); }

/* EINVAL means "more than one thread"; a refusal by system policy is not a failure. */
static int seen_as_single_threaded(int flags) { return unshare(flags) == 0 || errno != EINVAL; }

int main(void) {
  check(churn(1000), "allocation before unshare");
  pid_t child = fork();
  if (child == 0) exit(!(churn(100) && seen_as_single_threaded(CLONE_NEWUSER)));
  int status;
  check(waitpid(child, &status, 0) == child && status == 0, "CLONE_NEWUSER in a child");
  check(seen_as_single_threaded(CLONE_THREAD), "CLONE_THREAD");
  check(seen_as_single_threaded(CLONE_NEWUSER), "CLONE_NEWUSER");
  check(churn(1000), "allocation after unshare");
  leak_after_unshare();
  return failures;
}
