#include <stdlib.h>

#include "support.h"

enum { NEIGHBOURS = 8 };

size_t device_result_size(void);
void device_fetch_result(void* destination);

static FRAME void* make_tensor(void) {
  void* block = malloc(device_result_size());
  KEEP(block);
  return block;
}

static FRAME void* make_neighbour(void) {
  void* block = calloc(1, 1800);
  KEEP(block);
  return block;
}

static FRAME void release_tensor(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  void* before = make_neighbour();
  void* tensor = make_tensor();
  void* after[NEIGHBOURS];
  for (int i = 0; i < NEIGHBOURS; i++) after[i] = make_neighbour();

  device_fetch_result(tensor);

  /* The damaged neighbours are freed before the block that caused the damage. */
  for (int i = 0; i < NEIGHBOURS; i++) free(after[i]);
  free(before);
  release_tensor(tensor);
  return 0;
}
