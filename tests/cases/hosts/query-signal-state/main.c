#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_at_end(void) { LEAK(391); }

static void handler(int number) { (void)number; }

static void* show(void* title) {
  sigset_t mask;
  stack_t stack;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  sigaltstack(NULL, &stack);
  printf("%s: stack flags %d, size %zu\n", (char*)title, stack.ss_flags, stack.ss_size);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0) continue;
    printf("%d:%d%d%d:%x ", number, action.sa_handler == SIG_DFL, action.sa_handler == handler,
           sigismember(&mask, number),
           action.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESETHAND | SA_NODEFER));
  }
  check(churn(10), "end");
  return NULL;
}

int main(int argc, char** argv) {
  show(argv[argc - 1]);
  if (argc > 1) {
    leak_at_end();
    return failures;
  }
  pthread_t thread;
  pthread_create(&thread, NULL, show, "thread");
  pthread_join(thread, NULL);
  check(signal(SIGSEGV, handler) == SIG_DFL && signal(SIGSEGV, SIG_DFL) == handler, "signal");
  sigaction(SIGBUS, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESETHAND}, NULL);
  sigaction(SIGILL, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_NODEFER}, NULL);
  signal(SIGABRT, SIG_IGN);
  signal(SIGFPE, SIG_IGN);
  signal(SIGTERM, SIG_IGN);
  raise(SIGBUS);
  raise(SIGILL);
  raise(SIGABRT);
  raise(SIGTERM);
  show("changed");
  execl("./main", "main", "after exec", NULL);
  return 1;
}
