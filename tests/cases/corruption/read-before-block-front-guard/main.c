#include <stdlib.h>

#include "support.h"

static FRAME void* make_text(void) {
  void* block = calloc(1, 77);
  KEEP(block);
  return block;
}

static FRAME int peek(const char* byte) { return *byte; }

int main(void) { return peek((char*)make_text() - 1); /* BUG: before the start. */ }
