#include <dlfcn.h>
#include <stdlib.h>

#include "support.h"

static FRAME void use_plugin(void) {
  void* plugin = dlopen("./libbackend.so", RTLD_NOW);
  if (!plugin) exit(2);
  void (*run)(void) = (void (*)(void))dlsym(plugin, "backend_run");
  run();
  run();
  scrub();
  dlclose(plugin);
  FENCE();
}

int main(void) {
  use_plugin();
  scrub();
  return 0;
}
