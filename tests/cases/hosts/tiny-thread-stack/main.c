#include <pthread.h>
#include "check.h"

enum { STACK_BYTES = 16384, IN_USE = 6144 };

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
