#include <stdlib.h>

#include "support.h"

static FRAME void* make_request(void) {
  void* block = calloc(1, 80);
  KEEP(block);
  return block;
}

static FRAME void reject_request(void* block) {
  free(block);
  FENCE();
}

static FRAME void clean_up(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  void* request = make_request();
  reject_request(request);
  clean_up(request); /* BUG: already freed. */
  return 0;
}
