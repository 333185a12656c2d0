#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include "check.h"

extern char** environ;

NOINLINE static void leak_after_vfork(void) { LEAK(4107); }
NOINLINE static void leak_in_spawned(void) { LEAK(5107); }

static int exit_code(pid_t child) {
  int status;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

NOINLINE static int run_with_vfork(const char* path) {
  pid_t child = vfork();
  if (child == 0) {
    execl(path, path, "quiet", (char*)NULL);
    _exit(127);
  }
  return exit_code(child);
}

int main(int argc, char** argv) {
  if (argc > 1) {
    if (!strcmp(argv[1], "leak")) leak_in_spawned();
    return churn(100) ? 7 : 1;
  }
  check(run_with_vfork(argv[0]) == 7, "vfork and exec");
  check(run_with_vfork("./missing") == 127, "vfork and failed exec");

  pid_t child;
  char* args[] = {argv[0], "leak", NULL};
  check(!posix_spawn(&child, argv[0], NULL, NULL, args, environ) && exit_code(child) == 7,
        "posix_spawn");
  int status = system("exit 3");
  check(WIFEXITED(status) && WEXITSTATUS(status) == 3, "system");

  char line[16];
  FILE* output = popen("echo piped", "r");
  check(output && fgets(line, sizeof line, output) && !strcmp(line, "piped\n") && !pclose(output),
        "popen");
  leak_after_vfork();
  return failures;
}
