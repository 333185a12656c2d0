#include <pthread.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_message(void) {
  void* block = calloc(1, 48);
  KEEP(block);
  return block;
}

static FRAME void consume(void* block) {
  free(block);
  FENCE();
}

static void* producer(void* unused) {
  (void)unused;
  return make_message();
}

static void* consumer(void* message) {
  consume(message);
  return message;
}

static void* run(void* (*body)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, body, argument);
  pthread_join(thread, &argument);
  return argument;
}

int main(void) {
  volatile int* references = run(consumer, run(producer, NULL));
  --*references; /* BUG: already freed. */
  return 0;
}
