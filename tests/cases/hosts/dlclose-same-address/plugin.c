#include "check.h"

/* Built twice: the code has the same layout but the stack frames differ in size. */
NOINLINE int ENTRY(void) {
  volatile char frame[FRAME];
  for (int i = 0; i < FRAME; i++) frame[i] = 0x5a;
  LEAK(BYTES);
  return frame[0] == 0x5a ? BYTES : 0;
}
