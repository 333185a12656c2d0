#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

long wrapped_calls;

void* malloc(size_t size) {
  static void* (*next)(size_t);
  if (!next) next = dlsym(RTLD_NEXT, "malloc");
  __atomic_add_fetch(&wrapped_calls, 1, __ATOMIC_RELAXED);
  return next(size);
}

void free(void* block) {
  static void (*next)(void*);
  if (!next) next = dlsym(RTLD_NEXT, "free");
  next(block);
}
