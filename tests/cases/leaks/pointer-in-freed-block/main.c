#include <stdlib.h>

#include "support.h"

struct message {
  long header[6];
  void* payload;
};

static struct message* volatile last_message;

static FRAME void* make_payload(void) {
  void* block = calloc(1, 500);
  KEEP(block);
  return block;
}

static FRAME struct message* make_envelope(void) {
  struct message* block = calloc(1, sizeof *block);
  KEEP(block);
  return block;
}

static FRAME void deliver(void) {
  last_message = make_envelope();
  last_message->payload = make_payload();
  FENCE();
  free(last_message); /* BUG: the payload is not freed. */
  FENCE();
}

int main(void) {
  deliver();
  scrub();
  return 0;
}
