#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_child(void) { LEAK(811); }

int main(void) {
  for (size_t size = 2048; size <= 8192; size *= 2) {
    pid_t child = fork();
    if (child == 0) {
      char* pages =
          mmap(NULL, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      mprotect(pages, 4096, PROT_NONE);
      sigaltstack(&(stack_t){.ss_sp = pages + 4096, .ss_size = size}, NULL);
      leak_in_child();
      raise(SIGTERM);
    }
    printf("%zu: %d\n", size, status_of(child));
  }
  return failures;
}
