#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_buffer(void) {
  void* block = calloc(1, 1000);
  KEEP(block);
  return block;
}

static FRAME void* make_variable(void) {
  void* block = calloc(1, 40);
  KEEP(block);
  return block;
}

static FRAME void* make_specific(void) {
  void* block = calloc(1, 56);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static FRAME void work(void) {
  setvbuf(stdin, make_buffer(), _IOFBF, 1000);
  putenv(strcpy(make_variable(), "NAME=value"));
  pthread_key_t key;
  for (int i = 0; i < 40; i++) {
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, make_specific());
  }
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
