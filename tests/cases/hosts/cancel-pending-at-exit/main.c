#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_while_cancelled(void) { LEAK(741); }

static void* worker(void* unused) {
  pthread_cancel(pthread_self());
  leak_while_cancelled();
  churn(2000);
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  pid_t child = fork();
  if (child == 0) {
    leak_while_cancelled();
    _exit(5);
  }
  int status;
  syscall(SYS_wait4, child, &status, 0, NULL);
  _exit(WEXITSTATUS(status));
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);
  return 1;
}
