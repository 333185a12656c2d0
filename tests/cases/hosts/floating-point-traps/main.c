#include "check.h"

/* Rounds upwards, and traps on everything where the processor can. */
#ifdef __aarch64__
#define set_control __builtin_aarch64_set_fpcr
#define get_control __builtin_aarch64_get_fpcr
enum { kControl = 0x409f00 };
#else
#include <xmmintrin.h>
#define set_control _mm_setcsr
#define get_control _mm_getcsr
enum { kControl = _MM_ROUND_UP };
#endif

NOINLINE static void leak_with_traps(void) { LEAK(751); }

int main(void) {
  set_control(kControl);
  const unsigned control = get_control();
  leak_with_traps();
  check(churn(2000), "allocation");
  check(get_control() == control, "the control word is unchanged");
  return failures;
}
