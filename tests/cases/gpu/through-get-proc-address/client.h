// Calls the functions of driver.c by name.
#pragma once

#include <dlfcn.h>

typedef unsigned long long Address;
static int (*get_address)(const char*, void**, int, unsigned long, int*);

// As the CUDA runtime does: one dlsym, then the driver's own look-up, which it first asks for
// itself.
static void load_driver(void) {
  get_address = dlsym(dlopen("./libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  get_address("cuGetProcAddress", (void**)&get_address, 12000, 0, 0);
}

static int call(const char* name, unsigned long flags, Address a, Address b, Address c, Address d) {
  int (*function)(Address, Address, Address, Address, Address);
  get_address(name, (void**)&function, 13000, flags, 0);
  const int result = function(a, b, c, d, 4);
  __asm__ volatile("");
  return result;
}
