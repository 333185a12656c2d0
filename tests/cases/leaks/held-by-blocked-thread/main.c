#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static sem_t ready;
static int silent_pipe[2];

static FRAME void* make_inbox(void) {
  void* block = calloc(1, 640);
  KEEP(block);
  return block;
}

static FRAME void drop_greeting(void) {
  void* greeting = calloc(1, 56);
  KEEP(greeting); /* BUG: dropped. */
}

static void* listener(void* unused) {
  void* volatile inbox = make_inbox();
  char byte;
  drop_greeting();
  scrub();
  sem_post(&ready);
  while (read(silent_pipe[0], &byte, 1) != 1) {
  }
  free(inbox);
  return unused;
}

int main(void) {
  pthread_t thread;
  if (pipe(silent_pipe) != 0) return 2;
  sem_init(&ready, 0, 0);
  pthread_create(&thread, NULL, listener, NULL);
  while (sem_wait(&ready) != 0) {
  }
  scrub();
  return 0;
}
