#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_buffer(void) {
  void* block = calloc(1, 100);
  KEEP(block);
  return block;
}

static void* leave(void* unused) { exit(unused != NULL); }

int main(void) {
  KEEP(read(open("main", O_RDONLY), make_buffer(), 108)); /* BUG: eight too many. */
  pthread_t thread;
  pthread_create(&thread, NULL, leave, NULL);
  return pthread_join(thread, NULL);
}
