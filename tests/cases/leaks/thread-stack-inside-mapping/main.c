#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_held(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static struct {
  void* volatile held;
  _Alignas(4096) char stack[256 << 10];
} task;
static sem_t ready;

static void* worker(void* unused) {
  sem_post(&ready);
  for (;;) pause();
  return unused;
}

static FRAME void work(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  task.held = make_held();
  sem_init(&ready, 0, 0);
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, task.stack, sizeof task.stack);
  pthread_create(&thread, &attributes, worker, NULL);
  sem_wait(&ready);
  usleep(10000);
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
