#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

#include "check.h"

static _Alignas(16) char arena[16 << 20];
static atomic_size_t used;

NOINLINE void* malloc(size_t size) {
  size_t start = atomic_fetch_add(&used, (size + 31) & ~15UL);
  if (start + size + 32 > sizeof arena) return NULL;
  memcpy(arena + start, &size, sizeof size);
  return arena + start + 16;
}

void free(void* block) { (void)block; }

void* calloc(size_t count, size_t size) { return malloc(count * size); }

void* realloc(void* old, size_t size) {
  char* block = malloc(size);
  size_t old_size = old ? ((size_t*)old)[-2] : 0;
  if (block && old) memcpy(block, old, old_size < size ? old_size : size);
  return block;
}

static void* worker(void* text) { return strdup(text); }

int main(void) {
  pthread_t thread;
  void* copy;
  pthread_create(&thread, NULL, worker, "text");
  pthread_join(thread, &copy);
  check((uintptr_t)copy - (uintptr_t)arena < sizeof arena, "libc uses the program's malloc");
  pid_t child = fork();
  if (child == 0) exit(!churn(100));
  check(status_of(child) == 0, "child");
  return failures;
}
