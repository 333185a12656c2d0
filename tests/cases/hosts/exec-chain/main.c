#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>
#include "check.h"

NOINLINE static void leak_in_last_image(void) { LEAK(4109); }

/* What every image should have in common: pid, inheritable descriptors and signal state. */
static void describe_process(char* text, size_t size) {
  int inheritable = 0;
  for (int fd = 0; fd < 1024; fd++) inheritable += fcntl(fd, F_GETFD) == 0;
  sigset_t mask;
  struct sigaction on_pipe;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  sigaction(SIGPIPE, NULL, &on_pipe);
  snprintf(text, size, "%d %d %d %d", getpid(), inheritable, sigismember(&mask, SIGTERM),
           on_pipe.sa_handler == SIG_IGN);
}

int main(int argc, char** argv) {
  int stage = argc > 1 ? atoi(argv[1]) : 0;
  char state[64], next[16];
  describe_process(state, sizeof state);
  snprintf(next, sizeof next, "%d", stage + 1);
  char* args[] = {argv[0], next, state, NULL};

  printf("stage %d\n", stage);
  if (stage == 0)
    check(execv("./missing", args) < 0 && errno == ENOENT, "failed exec returns");
  else
    check(!strcmp(state, argv[2]), "process state carried over");
  check(churn(500), "blocks stay intact");
  if (failures) return failures;

  switch (stage) {
    case 0:
      execv(argv[0], args);
      break;
    case 1:
      execlp(argv[0], argv[0], next, state, (char*)NULL);
      break;
    case 2:
      execle(argv[0], argv[0], next, state, (char*)NULL, environ);
      break;
    case 3:
      execl("/bin/sh", "sh", "-c", "exec \"$0\" \"$@\"", argv[0], next, state, (char*)NULL);
      break;
    case 4:
      fexecve(open(argv[0], O_RDONLY | O_CLOEXEC), args, environ);
      break;
    default:
      leak_in_last_image();
      return 0;
  }
  check(0, "exec");
  return failures;
}
