#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

NOINLINE static void leak_in_main(void) { LEAK(701); }

static void* loader(void* intact) {
  for (int i = 0; i < 40; i++) {
    void* plugin = dlopen("./plugin.so", RTLD_NOW);
    int (*run)(void) = plugin ? dlsym(plugin, "run") : NULL;
    if (!run || !run() || dlclose(plugin) != 0) return NULL;
  }
  return intact;
}

int main(void) {
  check(dlerror() == NULL, "no error at the start");
  dlopen("./missing.so", RTLD_NOW);
  leak_in_main();
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  free(valloc(10));
  pthread_t threads[3];
  signal(SIGUSR1, SIG_IGN);
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, loader, threads);
  for (int i = 0; i < 5; i++) {
    pid_t child = fork();
    if (child == 0) _exit(!churn(50));
    check(status_of(child) == 0, "child");
  }
  const char* error = dlerror();
  check(error && strstr(error, "missing.so"), "the error is still pending");
  for (int i = 0; i < 3; i++) {
    void* intact;
    check(pthread_join(threads[i], &intact) == 0 && intact, "loader");
  }
  return failures;
}
