
#include "check.h"

long* make_number();
void destroy_number(long* number);

NOINLINE static void leak_in_host() { LEAK(851); }

int main() {
  long* theirs = make_number();
  check(*theirs == 7, "the plugin's object");
  delete theirs;
  destroy_number(new long(8));
  leak_in_host();
  return failures;
}
