#define _GNU_SOURCE
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(351); }

NOINLINE static void leak_before_exec(void) { LEAK(352); }

NOINLINE static void leak_after_exec(void) { LEAK(353); }

int main(int argc, char** argv) {
  if (argc > 1) {
    leak_after_exec();
    check(churn(100), argv[1]);
    return failures;
  }
  for (char** entry = environ; *entry; entry++) memset(*entry, 'x', strlen(*entry));
  check(clearenv() == 0 && !environ, "clearenv");
  pid_t child = fork();
  if (child == 0) {
    leak_in_child();
    exit(environ != NULL);
  }
  check(status_of(child) == 0, "child");
  leak_before_exec();
  execve("./main", (char*[]){"main", "second image", NULL}, (char*[]){NULL});
  return 1;
}
