#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_after_dup2(void) { LEAK(331); }

NOINLINE static void leak_after_close(void) { LEAK(332); }

int main(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  int end = limit.rlim_cur < 4096 ? limit.rlim_cur : 4096;
  int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
  printf("first free descriptor: %d\n", file);
  int all = 1;
  for (int fd = file + 1; fd < end; fd++) all &= dup2(file, fd) == fd;
  leak_after_dup2();
  check(all && churn(2000), "dup2");
  for (int fd = file; fd < end; fd++) all &= lseek(fd, 0, SEEK_END) == 0;
  check(all, "every copy is open and the file is empty");
  if (syscall(SYS_close_range, 3, ~0U, 0) != 0)
    for (int fd = 3; fd < end; fd++) syscall(SYS_close, fd);
  leak_after_close();
  check(churn(2000) && open("data", O_RDONLY) == 3, "the lowest descriptor is free");
  return failures;
}
