#include <pthread.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_on_stack(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_thread_local(void) {
  void* block = calloc(1, 104);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static __thread void* volatile mine;

static void* worker(void* unused) {
  void* volatile held = make_on_stack();
  mine = make_thread_local();
  make_lost(); /* BUG: dropped. */
  scrub();
  if (held) exit(0);
  return unused;
}

static FRAME void work(void) {
  void* volatile held = make_on_stack();
  mine = make_thread_local();
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);
  free(held);
}

int main(void) {
  work();
  return 1;
}
