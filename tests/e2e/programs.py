"""Small C programs that several test files record."""

# Loses 1001 bytes in lose_block, then does what its first argument says.
LEAKER = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void *volatile sink;
void lose_block(void) { sink = malloc(1001); sink = NULL; }
void churn(long count) { while (count--) free(sink = malloc(40)); sink = NULL; }
int main(int argc, char **argv) {
  const char *action = argc > 1 ? argv[1] : "";
  lose_block();
  churn(strcmp(action, "churn") == 0 ? atol(argv[2]) : 100);
  if (strcmp(action, "exit") == 0) return atoi(argv[2]);
  if (strcmp(action, "raise") == 0) raise(atoi(argv[2]));
  if (strcmp(action, "exec") == 0) execv(argv[2], argv + 2);
  if (strcmp(action, "wait") == 0) {
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
  }
  puts("done");
}
"""
LOST = [1001, 1]
