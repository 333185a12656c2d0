#include <dlfcn.h>

/* Storing the result keeps dlopen from being a tail call, so this library is its caller. */
void load_plugin(const char* name, void** handle) { *handle = dlopen(name, RTLD_NOW); }
