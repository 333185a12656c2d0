
#include "check.h"

NOINLINE void ENTRY(void) { LEAK(BYTES); }
