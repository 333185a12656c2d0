#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

static void use(const char* path, int flags) {
  void* plugin = dlopen(path, RTLD_NOW | flags);
  if (!plugin) exit(1);
  int (*entry)(void) = dlsym(plugin, "run_plugin");
  printf("%s: %d\n", path, entry());
  check(dlclose(plugin) == 0, "dlclose");
}

int main(void) {
  use("./static.so", 0);
  use("./hidden.so", 0);
  use("./own.so", 0);
  use("./shared.so", 0);
  use("./deep.so", RTLD_DEEPBIND);
  return failures;
}
