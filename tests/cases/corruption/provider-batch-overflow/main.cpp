#include <dlfcn.h>

#include "support.h"

static FRAME float* make_output(int length) {
  float* output = new float[length];
  KEEP(output);
  return output;
}

static FRAME char* make_label() {
  char* label = new char[44]();
  KEEP(label);
  return label;
}

int main() {
  void* plugin = dlopen("./libprovider.so", RTLD_NOW);
  if (!plugin) return 2;
  auto length = reinterpret_cast<int (*)()>(dlsym(plugin, "provider_output_length"));
  auto run = reinterpret_cast<void (*)(float*, int)>(dlsym(plugin, "provider_run"));

  float* output = make_output(length());
  char* labels[50];
  for (char*& label : labels) label = make_label();

  run(output, 50);

  for (char* label : labels) delete[] label;
  delete[] output;
  return 0;
}
