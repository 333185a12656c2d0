#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_after_failed_exec(void) { LEAK(621); }

NOINLINE static void leak_in_last_image(void) { LEAK(622); }

int main(int argc, char** argv) {
  if (argc > 1) {
    leak_in_last_image();
    check(churn(10), argv[1]);
    return failures;
  }
  check(execl("./missing", "missing", NULL) == -1 && errno == ENOENT, "missing file");
  check(execlp("./main.c", "main.c", NULL) == -1 && errno == EACCES, "not executable");
  leak_after_failed_exec();
  check(WEXITSTATUS(system("./static")) == 3, "system");
  char line[16];
  FILE* child = popen("echo text", "r");
  check(fgets(line, sizeof line, child) && pclose(child) == 0, "popen");
  fexecve(open("main", O_RDONLY), (char*[]){"main", "fexecve", NULL}, environ);
  return 1;
}
