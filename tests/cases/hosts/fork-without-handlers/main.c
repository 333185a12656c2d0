#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(531); }

NOINLINE static void leak_in_parent(void) { LEAK(532); }

static _Alignas(16) char stack[256 << 10];

static int in_child(void* unused) {
  (void)unused;
  leak_in_child();
  _exit(!churn(2000));
}

static int in_shared_memory(void* unused) {
  (void)unused;
  _exit(5);
}

int main(void) {
  leak_in_parent();
  pid_t child = _Fork();
  if (child == 0) in_child(NULL);
  check(status_of(child) == 0, "_Fork");
  child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) in_child(NULL);
  check(status_of(child) == 0, "raw clone");
  check(status_of(clone(in_child, stack + sizeof stack, SIGCHLD, NULL)) == 0, "clone");
  check(status_of(clone(in_shared_memory, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD,
                        NULL)) == 5,
        "CLONE_VM");
  leak_in_parent();
  return failures;
}
