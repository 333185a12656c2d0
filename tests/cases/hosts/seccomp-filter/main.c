#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

NOINLINE static void leak_in_sandbox(void) { LEAK(541); }

#define RULE(call, action) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)

int main(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      RULE(SYS_ptrace, SECCOMP_RET_KILL_PROCESS),
      RULE(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS),
      RULE(SYS_socket, SECCOMP_RET_KILL_PROCESS),
      RULE(SYS_connect, SECCOMP_RET_KILL_PROCESS),
      RULE(SYS_openat, SECCOMP_RET_ERRNO | EPERM),
#ifdef SYS_open
      RULE(SYS_open, SECCOMP_RET_ERRNO | EPERM),
#endif
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  printf("filtered: %d\n", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  leak_in_sandbox();
  check(churn(2000), "allocation");
  return failures;
}
