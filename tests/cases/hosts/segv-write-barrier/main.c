#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_after_faults(void) { LEAK(401); }

enum { kPage = 65536 }; /* A whole number of pages everywhere. */

static char* page;
static sigjmp_buf recovery;
static volatile sig_atomic_t faults;

static void on_fault(int number, siginfo_t* info, void* context) {
  (void)context;
  if (info->si_addr != page + 5) siglongjmp(recovery, number);
  faults++;
  mprotect(page, kPage, PROT_READ | PROT_WRITE);
}

int main(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
  page = aligned_alloc(kPage, kPage);
  for (int i = 0; i < 50; i++) {
    mprotect(page, kPage, PROT_NONE);
    churn(200);
    /* An allocator that gives pages back after a while must not reopen ours along with them. */
    if (i < 8) usleep(40000);
    free(sink = malloc(20000 + 70000 * (i % 4)));
    sink = NULL;
    ((volatile char*)page)[5] = i;
  }
  check(faults == 50 && page[5] == 49, "write barrier");
  if (sigsetjmp(recovery, 1) == 0) return *(volatile int*)sink;
  free(page);
  leak_after_faults();
  return failures;
}
