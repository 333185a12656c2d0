#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_request(void) {
  void* block = calloc(1, 90);
  KEEP(block);
  return block;
}

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  char* request = make_request();
  if (fork() == 0) {
    fill(request, 'x', 94); /* BUG: four too many. */
    _exit(0);
  }
  wait(NULL);
  release(request);
  return 0;
}
