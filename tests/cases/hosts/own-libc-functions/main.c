#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_main(void) { LEAK(711); }

static int calls;

static long counted(long result) {
  free(sink = malloc(8));
  calls++;
  return result;
}

int clock_gettime(clockid_t clock, struct timespec* now) {
  return counted(syscall(SYS_clock_gettime, clock, now));
}

pid_t getpid(void) { return counted(syscall(SYS_getpid)); }

ssize_t write(int fd, const void* bytes, size_t size) {
  return counted(syscall(SYS_write, fd, bytes, size));
}

int close(int fd) { return counted(syscall(SYS_close, fd)); }

char* getenv(const char* name) {
  counted(name != NULL);
  return NULL;
}

int main(void) {
  leak_in_main();
  check(churn(2000), "allocation");
  printf("calls: %d\n", calls);
  return failures;
}
