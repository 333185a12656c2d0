#define _GNU_SOURCE
#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kNobody = 65534 };
void* volatile sink;

__attribute__((noinline)) static void leak_in_unprivileged_child(void) {
  sink = malloc(4125);
  sink = NULL;
}

/* Capabilities belong to one thread, but glibc repeats the set*id calls on all of them. */
static int drop_root(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct caps[2];
  return syscall(SYS_capget, &header, caps) || prctl(PR_SET_KEEPCAPS, 1) ||
         setresuid(kNobody, kNobody, kNobody) || syscall(SYS_capset, &header, caps) ||
         setgroups(0, NULL) || setresgid(kNobody, kNobody, kNobody) ||
         syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0});
}

int main(void) {
  if (geteuid() == 0 && drop_root()) return 1;
  if (fork() == 0) {
    leak_in_unprivileged_child();
    exit(0);
  }
  int status;
  if (wait(&status) < 0 || status != 0) return 2;
  puts("the child ran without privileges: ok");
}
