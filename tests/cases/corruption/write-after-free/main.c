#include <stdlib.h>

#include "support.h"

struct connection {
  char peer[40];
  int status;
  char buffer[76];
};

static FRAME struct connection* open_connection(void) {
  struct connection* block = calloc(1, sizeof *block);
  KEEP(block);
  return block;
}

static FRAME void close_connection(struct connection* block) {
  free(block);
  FENCE();
}

static FRAME void mark_closed(struct connection* connection) { connection->status = 410; }

int main(void) {
  struct connection* connection = open_connection();
  close_connection(connection);
  mark_closed(connection); /* BUG: already freed. */
  return 0;
}
