#include <stdlib.h>

#include "support.h"

struct record {
  void* attachment;
  char text[192];
};

static char* volatile cursor;

static FRAME void* make_attachment(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static FRAME struct record* make_record(void) {
  struct record* block = calloc(1, sizeof *block);
  KEEP(block);
  return block;
}

static FRAME void start_parsing(void) {
  struct record* record = make_record();
  record->attachment = make_attachment();
  cursor = record->text + 45; /* BUG: the start of the record is forgotten. */
}

int main(void) {
  start_parsing();
  scrub();
  return 0;
}
