#include <pthread.h>
#include <stdlib.h>

#include "support.h"

static FRAME int recurse(int depth) {
  volatile char frame[200];
  frame[0] = depth;
  return depth < 0 ? 0 : recurse(depth + 1) + frame[0]; /* BUG: no end. */
}

static void* worker(void* unused) {
  KEEP(recurse(0));
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  pthread_create(&thread, &attributes, worker, NULL);
  return pthread_join(thread, NULL);
}
