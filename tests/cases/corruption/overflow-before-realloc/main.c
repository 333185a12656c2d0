#include <stdlib.h>

#include "support.h"

struct array {
  int* items;
  size_t count, capacity;
};

static FRAME void array_create(struct array* array) {
  array->items = malloc(9 * sizeof(int));
  array->count = 0;
  array->capacity = 9;
}

static FRAME void array_append(struct array* array, int value) {
  array->items[array->count++] = value; /* BUG: stores before making room. */
  FENCE();
  if (array->count > array->capacity) {
    array->capacity += 2;
    array->items = realloc(array->items, array->capacity * sizeof(int));
  }
}

int main(void) {
  struct array array;
  array_create(&array);
  for (int i = 0; i < 10; i++) array_append(&array, 1000 + i);
  free(array.items);
  return 0;
}
