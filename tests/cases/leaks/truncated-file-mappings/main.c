#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

static FRAME void* make_held(void) {
  void* block = calloc(1, 88);
  KEEP(block);
  return block;
}

static FRAME void* make_lost(void) {
  void* block = calloc(1, 72);
  KEEP(block);
  return block;
}

static void hold_in_file(int file, int flags) {
  if (ftruncate(file, 1 << 20) != 0) exit(2);
  void** pages = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, flags, file, 0);
  pages[0] = make_held();
  pages[16384] = pages;
  if (ftruncate(file, 4096) != 0) exit(2);
}

static FRAME void work(void) {
  hold_in_file(open("private", O_RDWR | O_CREAT, 0600), MAP_PRIVATE);
  hold_in_file(open("shared", O_RDWR | O_CREAT, 0600), MAP_SHARED);
  hold_in_file(memfd_create("shared", 0), MAP_SHARED);
  make_lost(); /* BUG: dropped. */
}

int main(void) {
  work();
  scrub();
  return 0;
}
