#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "check.h"

static int reload(const char* build, const char* name) {
  int from = open(build, O_RDONLY), to = open("live.so", O_WRONLY | O_CREAT | O_TRUNC, 0700);
  sendfile(to, from, NULL, 1 << 20);
  close(from);
  close(to);
  void* plugin = dlopen("./live.so", RTLD_NOW);
  void (*entry)(void) = plugin ? dlsym(plugin, name) : NULL;
  if (entry) entry();
  return entry && dlclose(plugin) == 0;
}

int main(void) {
  for (int i = 0; i < 5; i++)
    check(reload("old.so", "leak_in_old") && reload("new.so", "leak_in_new"), "reload");
  return failures;
}
