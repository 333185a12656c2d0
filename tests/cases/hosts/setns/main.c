#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_after_setns(void) { LEAK(381); }

NOINLINE static void leak_in_later_child(void) { LEAK(382); }

static void enter(pid_t owner, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/ns/%s", owner, name);
  printf("%s: %d\n", name, setns(open(path, O_RDONLY), 0) == 0 ? 0 : errno);
}

int main(void) {
  check(churn(2000), "before");
  int status;
  pid_t owner = fork();
  if (owner == 0) {
    unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET);
    raise(SIGSTOP);
    _exit(0);
  }
  waitpid(owner, &status, WUNTRACED);
  enter(owner, "user");
  enter(owner, "ipc");
  enter(owner, "net");
  enter(owner, "mnt");
  kill(owner, SIGCONT);
  check(status_of(owner) == 0, "owner");
  leak_after_setns();
  pid_t child = fork();
  if (child == 0) {
    leak_in_later_child();
    exit(0);
  }
  check(status_of(child) == 0, "later child");
  return failures;
}
