#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_moving(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_holder(void) {
  void* block = calloc(1, 64);
  KEEP(block);
  return block;
}

static struct {
  void* volatile first;
  long gap[1 << 20];
  void* volatile second;
} slots;
static void* volatile* volatile holder;

static void move(void* volatile* from, void* volatile* to) {
  *to = *from;
  *from = NULL;
}

static void* mover(void* unused) {
  for (;;) {
    move(&slots.first, &slots.second);
    move(&slots.second, holder);
    move(holder, &slots.first);
  }
  return unused;
}

static FRAME void work(void) {
  pthread_t thread;
  memset(slots.gap, 1, sizeof slots.gap);
  holder = make_holder();
  slots.first = make_moving();
  pthread_create(&thread, NULL, mover, NULL);
  usleep(10000);
}

int main(void) {
  work();
  scrub();
  return 0;
}
