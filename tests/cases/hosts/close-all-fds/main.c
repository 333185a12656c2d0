#define _GNU_SOURCE
#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include "check.h"

enum { FIRST = 3, SOCKETS = 32 };

NOINLINE static void leak_in_daemon(void) { LEAK(4108); }

static void serve(void) {
  closefrom(FIRST);
  int in_order = 1, intact = 1, silent = 1;
  for (int fd = FIRST; fd < FIRST + SOCKETS; fd += 2) {
    int pair[2];
    in_order &= !socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) && pair[0] == fd;
  }
  for (int round = 0; round < 30; round++) {
    intact &= churn(300);
    usleep(10000);
  }
  leak_in_daemon();
  for (int fd = FIRST; fd < FIRST + SOCKETS; fd++) {
    char byte;
    silent &= read(fd, &byte, 1) < 0 && errno == EAGAIN;
  }
  check(in_order, "descriptor numbers start again at 3");
  check(intact, "daemon's blocks stay intact");
  check(silent, "sockets stay open and empty");
}

int main(void) {
  int verdict[2];
  if (pipe(verdict) != 0) return 1;
  pid_t child = fork();
  if (child == 0) {
    setsid();
    if (fork() != 0) _exit(0);
    /* Descriptor 0 carries the verdict, and closes only when the daemon has ended. */
    dup2(verdict[1], 0);
    serve();
    exit(write(0, failures ? "n" : "y", 1) != 1);
  }
  close(verdict[1]);
  waitpid(child, NULL, 0);
  char answer = 0, extra;
  int ended = read(verdict[0], &answer, 1) == 1 && read(verdict[0], &extra, 1) == 0;
  check(ended && answer == 'y', "daemon reports success and ends");
  return failures;
}
