#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(731); }

static pthread_barrier_t together;

static void* leave(void* unused) {
  pthread_barrier_wait(&together);
  _exit(4);
  return unused;
}

static void* replace(void* unused) {
  execl("/bin/sh", "sh", "-c", "exit 4", NULL);
  return unused;
}

static void* parent(void* unused) {
  for (int kind = 0; kind < 4; kind++) {
    pid_t child = fork();
    if (child != 0) {
      check(status_of(child) == (kind ? 4 : 0), "child");
      continue;
    }
    pthread_t thread;
    leak_in_child();
    if (kind == 0) return unused;
    if (kind == 1) syscall(SYS_exit_group, 4);
    pthread_barrier_init(&together, NULL, 2);
    pthread_create(&thread, NULL, kind == 2 ? leave : replace, NULL);
    if (kind == 2) leave(NULL);
    for (;;) churn(10);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, parent, NULL);
  pthread_join(thread, NULL);
  return failures;
}
