#include <dlfcn.h>
#include <stdlib.h>

#include "support.h"

static void* volatile settings;
static struct {
  long version;
  void* volatile table;
} initialised = {7, NULL};

static FRAME void load_defaults(void) { settings = calloc(1, 90); }

/* BUG: the defaults are replaced without being freed. */
static FRAME void load_overrides(void) { settings = calloc(1, 110); }

static FRAME void load_table(void) { initialised.table = calloc(1, 256); }

int main(void) {
  void* library = dlopen("./libregistry.so", RTLD_NOW);
  if (!library) return 2;
  ((void (*)(void))dlsym(library, "registry_fill"))();
  load_defaults();
  load_overrides();
  load_table();
  scrub();
  return 0;
}
