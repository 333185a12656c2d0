#include <limits.h>
#include <pthread.h>
#include "check.h"

/* The smallest stack that glibc makes, with 10 KiB to spare. */
enum { STACK_BYTES = PTHREAD_STACK_MIN, IN_USE = STACK_BYTES - 10240 };

NOINLINE static void leak_on_tiny_stack(void) { LEAK(4113); }

static void* work(void* result) {
  volatile char buffer[IN_USE];
  for (int i = 0; i < IN_USE; i++) buffer[i] = (char)i;
  int intact = churn(200);
  leak_on_tiny_stack();
  for (int i = 0; i < IN_USE; i++) intact &= buffer[i] == (char)i;
  *(int*)result = intact;
  return NULL;
}

int main(void) {
  pthread_attr_t attr;
  pthread_t thread;
  int intact = 0;
  pthread_attr_init(&attr);
  check(pthread_attr_setstacksize(&attr, STACK_BYTES) == 0, "stack size is accepted");
  check(!pthread_create(&thread, &attr, work, &intact) && !pthread_join(thread, NULL),
        "thread runs");
  check(intact, "blocks and stack stay intact");
  return failures;
}
