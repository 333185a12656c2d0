#include <dlfcn.h>
#include "check.h"

void load_plugin(const char* name, void** handle);

int main(void) {
  void *by_name, *by_origin;
  check(!dlopen("libplugin.so", RTLD_NOW), "plugin is not on the program's own path");
  load_plugin("libplugin.so", &by_name);
  check(by_name != NULL, "library finds it through RUNPATH");
  load_plugin("$ORIGIN/plugins/libplugin.so", &by_origin);
  check(by_origin && by_origin == by_name, "library finds it through $ORIGIN");
  if (by_name) ((void (*)(void))dlsym(by_name, "leak_in_plugin"))();
  return failures;
}
