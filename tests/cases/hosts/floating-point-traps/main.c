#include <xmmintrin.h>

#include "check.h"

NOINLINE static void leak_with_traps(void) { LEAK(751); }

int main(void) {
  _mm_setcsr(_MM_ROUND_UP);
  leak_with_traps();
  check(churn(2000), "allocation");
  check(_mm_getcsr() == _MM_ROUND_UP, "the control word is unchanged");
  return failures;
}
