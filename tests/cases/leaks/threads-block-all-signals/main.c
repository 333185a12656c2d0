#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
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

static sem_t ready;

static FRAME void lose_deep(void) {
  void* volatile slots[2048] = {0};
  slots[20] = make_lost(); /* BUG: dropped. */
  KEEP(slots);
}

static void* worker(void* waits) {
  sigset_t all;
  int number;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  void* volatile held = make_held();
  lose_deep();
  scrub();
  sem_post(&ready);
  if (waits)
    sigwait(&all, &number);
  else
    pause();
  _exit(held ? 3 : 4);
}

static FRAME void work(void) {
  pthread_t thread;
  sem_init(&ready, 0, 0);
  for (int i = 0; i < 2; i++) {
    pthread_create(&thread, NULL, worker, i ? &ready : NULL);
    sem_wait(&ready);
  }
}

int main(void) {
  work();
  scrub();
  return 0;
}
