#include <dlfcn.h>

#include "support.h"

static FRAME int peek(const char* byte) { return *byte; }

int main(void) {
  char* (*make_label)(void) = dlsym(dlopen("./libcodec.so", RTLD_NOW), "make_label");
  return peek(make_label() + 16); /* BUG: past the end. */
}
