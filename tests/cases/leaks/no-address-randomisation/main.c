#include <stdlib.h>
#include <sys/personality.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_held(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static void* volatile table[100000];

static FRAME void work(void) {
  table[99990] = make_held();
  table[50000] = make_held();
}

int main(int argc, char** argv) {
  if (argc == 1) {
    personality(ADDR_NO_RANDOMIZE);
    execl(argv[0], argv[0], "again", NULL);
  }
  work();
  scrub();
  return 0;
}
