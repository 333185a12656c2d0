#include "support.h"

static FRAME float* make_weights() {
  float* block = new float[30]();
  KEEP(block);
  return block;
}

static FRAME void dispose_weights(float* block) {
  delete block;  // BUG: needs delete[].
  FENCE();
}

int main() {
  dispose_weights(make_weights());
  return 0;
}
