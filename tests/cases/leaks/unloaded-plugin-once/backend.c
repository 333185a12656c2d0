#include <pthread.h>
#include <stdlib.h>

#include "support.h"

struct kernel {
  struct kernel* next;
  long traits[5];
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct kernel* volatile kernels;
static void* volatile clock_rates[2];

static FRAME void register_kernels(void) {
  for (int i = 0; i < 31; i++) {
    struct kernel* kernel = calloc(1, sizeof *kernel);
    kernel->next = kernels;
    kernels = kernel;
  }
}

static FRAME void probe_clock_rates(void) {
  clock_rates[0] = calloc(1, 64);
  clock_rates[1] = calloc(1, 64);
}

/* BUG: nothing frees these when the plugin is unloaded. */
static FRAME void set_up(void) {
  register_kernels();
  probe_clock_rates();
  FENCE();
}

FRAME void backend_run(void) {
  pthread_once(&once, set_up);
  FENCE();
}
