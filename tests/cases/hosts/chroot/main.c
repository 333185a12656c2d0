#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_jail(void) { LEAK(341); }

NOINLINE static void leak_in_jailed_child(void) { LEAK(342); }

static void* worker(void* unused) {
  leak_in_jail();
  return unused;
}

int main(void) {
  mkdir("jail", 0755);
  if (geteuid() != 0) unshare(CLONE_NEWUSER);
  printf("jailed: %d\n", chroot("jail") == 0 && chdir("/") == 0);
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  check(pthread_join(thread, NULL) == 0, "thread");
  pid_t child = fork();
  if (child == 0) {
    leak_in_jailed_child();
    exit(!churn(1000));
  }
  check(status_of(child) == 0, "child");
  return failures;
}
