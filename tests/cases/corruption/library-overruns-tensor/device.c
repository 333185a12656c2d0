#include <string.h>

#include "support.h"

enum { ROWS = 29, COLUMNS = 31, CHANNELS = 5, VALUE_BYTES = 2 };

static unsigned char result[ROWS * COLUMNS * CHANNELS * VALUE_BYTES];

/* BUG: leaves out the channels, so it answers 1798 instead of 8990. */
FRAME size_t device_result_size(void) { return ROWS * COLUMNS * VALUE_BYTES; }

static FRAME size_t compute(void) {
  for (size_t i = 0; i < sizeof result; i++) result[i] = 'A' + i % 23;
  return sizeof result;
}

FRAME void device_fetch_result(void* destination) {
  memcpy(destination, result, compute());
  FENCE();
}
