#include <dlfcn.h>
#include <stdlib.h>

#include "support.h"

static FRAME void* make_name(void) {
  void* block = calloc(1, 36);
  KEEP(block);
  return block;
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  void* plugin = dlopen("./plugin.so", RTLD_NOW);
  void* (*make_array)(void) = dlsym(plugin, "make_array");
  void (*destroy)(void*) = dlsym(plugin, "destroy");
  void (*delete_with_wrong_size)(void) = dlsym(plugin, "delete_with_wrong_size");
  release(make_array()); /* BUG: needs delete[]. */
  destroy(make_name());  /* BUG: needs free. */
  delete_with_wrong_size();
  return dlclose(plugin);
}
