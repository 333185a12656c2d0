#include <sys/wait.h>
#include <unistd.h>
#include "check.h"

NOINLINE static void leak_before_quick_exit(void) { LEAK(4110); }
NOINLINE static void leak_before_plain_exit(void) { LEAK(5110); }

static void on_normal_exit(void) { check(0, "atexit handler is skipped"); }
static void on_quick_exit(void) { check(churn(100), "quick_exit handler allocates"); }

int main(void) {
  atexit(on_normal_exit);
  at_quick_exit(on_quick_exit);
  pid_t child = fork();
  if (child == 0) {
    leak_before_quick_exit();
    quick_exit(9);
  }
  int status;
  check(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 9,
        "child's status comes from quick_exit");
  printf("this text is never flushed");
  leak_before_plain_exit();
  _exit(failures);
}
