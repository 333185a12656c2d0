#include <fcntl.h>

#include "check.h"

NOINLINE static void leak_without_streams(void) { LEAK(671); }

int main(void) {
  leak_without_streams();
  check(churn(5000), "allocation");
  check(open("/dev/null", O_RDONLY) == 0 && open("/dev/null", O_WRONLY) == 2, "lowest numbers");
  return failures;
}
