#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define NOINLINE __attribute__((noipa))

/* Allocates a block and drops the only pointer to it. */
#define LEAK(bytes) (sink = malloc(bytes), sink = NULL)

static void* volatile sink __attribute__((unused));
static int failures;

static inline void check(int ok, const char* what) {
  printf("%s: %s\n", what, ok ? "ok" : "FAILED");
  fflush(stdout);
  failures += !ok;
}

/* Allocates, grows and frees blocks; true when all of them kept their contents. */
static inline int churn(int rounds) {
  int intact = 1;
  for (int i = 0; i < rounds; i++) {
    size_t size = 1 + (size_t)i * 37 % 700;
    char* volatile block = (char*)malloc(size);
    if (!block) return 0;
    memset(block, i, size);
    block = (char*)realloc(block, 2 * size);
    intact &= block && block[0] == (char)i && block[size - 1] == (char)i;
    free(block);
  }
  return intact;
}

/* Waits for a child and returns its status as a shell would show it, or -1. */
static inline int status_of(pid_t child) {
  int status;
  if (child <= 0 || waitpid(child, &status, 0) != child) return -1;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
