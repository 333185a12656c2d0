#define _GNU_SOURCE
#include <dlfcn.h>
#include "check.h"

int format_version(void) { return 1; }

int main(void) {
  void* plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_DEEPBIND);
  check(plugin != NULL, "plugin loads");
  if (!plugin) return 1;
  int (*version)(void) = dlsym(plugin, "plugin_format_version");
  char* (*make)(void) = dlsym(plugin, "plugin_make");
  int (*consume)(char*) = dlsym(plugin, "plugin_consume");
  int (*copy_and_consume)(const char*) = dlsym(plugin, "plugin_copy_and_consume");

  check(version() == 2, "plugin prefers its own symbols");
  char* text = realloc(make(), 500);
  check(text && !strcmp(text, "made in plugin"), "program grows the plugin's block");
  free(text);
  check(consume(strdup("program")) == 7, "plugin frees the program's block");
  check(copy_and_consume("libc") == 4, "plugin frees a block from strdup");
  ((void (*)(void))dlsym(plugin, "leak_in_deep_plugin"))();
  return failures;
}
