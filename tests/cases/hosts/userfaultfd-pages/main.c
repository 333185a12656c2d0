#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_main(void) { LEAK(841); }

static int faults;

static void* pager(void* unused) {
  struct uffd_msg message;
  while (read(faults, &message, sizeof message) > 0)
    ioctl(faults, UFFDIO_ZEROPAGE,
          &(struct uffdio_zeropage){{message.arg.pagefault.address & ~4095UL, 4096}});
  return unused;
}

int main(void) {
  volatile char* pages =
      mmap(NULL, 4 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  faults = syscall(SYS_userfaultfd, 0);
  ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API});
  printf("registered: %d\n", !ioctl(faults, UFFDIO_REGISTER,
                                    &(struct uffdio_register){{(uintptr_t)pages, 4 * 4096},
                                                              UFFDIO_REGISTER_MODE_MISSING}));
  pthread_t thread;
  pthread_create(&thread, NULL, pager, NULL);
  check(pages[4096] == 0, "a page arrives");
  leak_in_main();
  return failures;
}
