#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void* make_last_byte(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_past_end(void) {
  void* block = calloc(1, 96);
  KEEP(block);
  return block;
}

static FRAME void* make_before(void) {
  void* block = calloc(1, 104);
  KEEP(block);
  return block;
}

static FRAME void* make_unaligned(void) {
  void* block = calloc(1, 112);
  KEEP(block);
  return block;
}

static FRAME void* make_child(void) {
  void* block = calloc(1, 24);
  KEEP(block);
  return block;
}

static char* volatile pointers[3];
static _Alignas(8) char packed[16];

static FRAME void work(void) {
  void** parent = make_last_byte();
  parent[1] = make_child();
  pointers[0] = (char*)parent + 87;
  pointers[1] = (char*)make_past_end() + 96;
  pointers[2] = (char*)make_before() - 8;
  void* block = make_unaligned();
  memcpy(packed + 3, &block, sizeof block);
  KEEP(packed);
}

int main(void) {
  work();
  scrub();
  return 0;
}
