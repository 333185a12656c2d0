#include <dlfcn.h>

#include "layer.h"

int main() {
  void* plugin = dlopen("./libanchors.so", RTLD_NOW);
  if (!plugin) return 2;
  Layer* layer = reinterpret_cast<Layer* (*)()>(dlsym(plugin, "load_layer"))();
  Layer* copy = layer->clone();
  delete copy;
  delete layer;
  return 0;
}
