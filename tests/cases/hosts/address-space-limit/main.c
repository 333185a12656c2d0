#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>
#include "check.h"

enum { MIB = 1 << 20, LIMIT_MIB = 256 };

static void* blocks[LIMIT_MIB];

NOINLINE static void leak_after_exhaustion(void) { LEAK(4121); }

int main(int argc, char** argv) {
  if (argc == 1) {
    struct rlimit limit = {LIMIT_MIB * MIB, LIMIT_MIB * MIB};
    check(setrlimit(RLIMIT_AS, &limit) == 0, "limit is set");
    execl(argv[0], argv[0], "limited", (char*)NULL);
    return 1;
  }
  int count = 0;
  while (count < LIMIT_MIB && (blocks[count] = malloc(MIB))) count++;
  int error = errno;
  for (int i = 0; i < count; i++) free(blocks[i]);
  check(count < LIMIT_MIB && error == ENOMEM, "malloc fails at the limit");
  check(count >= LIMIT_MIB / 2, "at least half of the limit was usable");
  check(churn(1000), "allocation works again");
  leak_after_exhaustion();
  return failures;
}
