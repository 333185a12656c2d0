#include <pthread.h>
#include "check.h"

static pthread_t main_thread;

NOINLINE static void leak_after_main_left(void) { LEAK(4111); }

static void on_process_exit(void) { check(1, "atexit handler runs after the last thread"); }

static void* outlive_main(void* unused) {
  check(pthread_join(main_thread, NULL) == 0, "worker joins the main thread");
  check(churn(2000), "worker allocates on its own");
  leak_after_main_left();
  if (failures) exit(failures);
  return NULL;
}

int main(void) {
  pthread_t worker;
  atexit(on_process_exit);
  main_thread = pthread_self();
  if (pthread_create(&worker, NULL, outlive_main, NULL) != 0) return 1;
  pthread_detach(worker);
  pthread_exit(NULL);
}
