#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

NOINLINE static void leak_in_callback(void) { LEAK(601); }

int main(void) {
  for (int i = 0; i < 2; i++) {
    void* plugin = dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW);
    int (*run)(void (*)(void)) = plugin ? dlsym(plugin, "run_in_namespace") : NULL;
    check(run && run(leak_in_callback) && dlclose(plugin) == 0, "plugin");
  }
  return failures;
}
