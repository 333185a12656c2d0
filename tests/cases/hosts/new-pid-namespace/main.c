#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void* volatile sink;

__attribute__((noinline)) static void leak_inside_namespace(void) {
  sink = malloc(4126);
  sink = NULL;
}

__attribute__((noinline)) static void leak_outside_namespace(void) {
  sink = malloc(5126);
  sink = NULL;
}

int main(void) {
  /* From here on the kernel lets this process create no thread. */
  const int entered = unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) == 0;
  if (fork() == 0) {
    leak_inside_namespace();
    exit(entered && getpid() != 1);
  }
  int status;
  if (wait(&status) < 0 || status != 0) return 1;
  leak_outside_namespace();
  printf("namespaces entered: %d\n", entered);
}
