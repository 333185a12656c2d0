
#include "support.h"

extern "C" {

FRAME void* make_array() {
  char* block = new char[44];
  KEEP(block);
  return block;
}

FRAME void destroy(void* block) {
  operator delete(block);
  FENCE();
}

FRAME void delete_with_wrong_size() {
  void* block = operator new(52);
  KEEP(block);
  operator delete(block, 48);  // BUG: it has 52 bytes.
  FENCE();
}
}
