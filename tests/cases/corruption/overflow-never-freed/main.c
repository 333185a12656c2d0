#include <stdlib.h>

#include "support.h"

static short* volatile histogram;

static FRAME void make_histogram(void) { histogram = calloc(50, sizeof(short)); }

static FRAME void mark_percent(int percent) {
  histogram[percent / 2] = 777; /* BUG: 100 percent needs a 51st bin. */
}

int main(void) {
  make_histogram();
  mark_percent(100);
  return 0;
}
