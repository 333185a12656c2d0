#include <dlfcn.h>
#include "check.h"

NOINLINE static int call_entry_point(int (*entry)(void), int expected) {
  return entry() == expected;
}

NOINLINE static void use_plugin(const char* path, const char* symbol, int expected) {
  void* plugin = dlopen(path, RTLD_NOW);
  check(plugin && call_entry_point(dlsym(plugin, symbol), expected), path);
  check(plugin && dlclose(plugin) == 0, "dlclose succeeds");
  check(!dlopen(path, RTLD_NOW | RTLD_NOLOAD), "plugin is really gone");
}

int main(void) {
  use_plugin("./a.so", "leak_in_plugin_a", 4104);
  use_plugin("./b.so", "leak_in_plugin_b", 5104);
  return failures;
}
