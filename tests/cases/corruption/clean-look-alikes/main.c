#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static FRAME void fill(void* start, int value, size_t size) {
  memset(start, value, size);
  FENCE();
}

static FRAME void release(void* block) {
  free(block);
  FENCE();
}

int main(void) {
  for (int value = 0; value < 256; value++) {
    char* block = malloc(value);
    fill(block, value, value);
    release(block);
  }
  release(NULL);
  KEEP(realloc(malloc(10), 0));
  char* line = malloc(1);
  size_t size = 1;
  FILE* input = fmemopen("a line that is longer than its buffer\n", 38, "r");
  printf("%zd\n", getline(&line, &size, input));
  fclose(input);
  release(line);
  FILE* output = open_memstream(&line, &size);
  for (int i = 0; i < 5000; i++) fprintf(output, "%d", i);
  fclose(output);
  KEEP(realloc(line, (size_t)1 << 60)); /* Fails, and leaves the block valid. */
  printf("%zu\n", strlen(line));
  release(line);
  return 0;
}
