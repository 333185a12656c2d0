#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_under_limit(void) { LEAK(361); }

static int work_without(int resource) {
  if (setrlimit(resource, &(struct rlimit){0, 0}) != 0) return 1;
  leak_under_limit();
  return !churn(2000);
}

int main(void) {
  const int resources[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_NPROC};
  for (int i = 0; i < 3; i++) {
    pid_t child = fork();
    if (child == 0) exit(work_without(resources[i]));
    check(status_of(child) == 0, "a child under a limit of zero");
  }
  check(work_without(RLIMIT_FSIZE) + work_without(RLIMIT_NOFILE) == 0, "the parent");
  pid_t child = fork();
  if (child == 0) exit(!churn(2000));
  check(status_of(child) == 0, "a child born under the limits");
  return failures;
}
