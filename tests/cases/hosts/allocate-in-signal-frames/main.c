#include <signal.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_inner_handler(void) { LEAK(411); }

NOINLINE static void leak_in_outer_handler(void) { LEAK(412); }

NOINLINE static void inner(int number) {
  (void)number;
  leak_in_inner_handler();
}

NOINLINE static void outer(int number) {
  (void)number;
  leak_in_outer_handler();
  raise(SIGUSR2);
}

NOINLINE static void interrupted_function(void) {
  check(raise(SIGUSR1) == 0, "handlers returned");
  churn(1);
}

int main(void) {
  stack_t stack = {.ss_size = sysconf(_SC_MINSIGSTKSZ) + 8192};
  stack.ss_sp = malloc(stack.ss_size);
  check(sigaltstack(&stack, NULL) == 0 && getpid() > 0, "sigaltstack");
  signal(SIGUSR1, outer);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner, .sa_flags = SA_ONSTACK}, NULL);
  interrupted_function();
  sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
  free(stack.ss_sp);
  return failures;
}
