#include <stdlib.h>

#include "support.h"

static FRAME char* start_packet(void) {
  char* block = calloc(1, 64);
  KEEP(block);
  return block;
}

static FRAME char* extend_packet(char* packet) {
  packet = realloc(packet, 200000);
  KEEP(packet);
  return packet;
}

static FRAME void patch_length(int* field) { *field = 200000; }

int main(void) {
  char* packet = start_packet();
  void* next_door = malloc(64); /* Stops the packet from growing in place. */
  KEEP(next_door);
  int* length_field = (int*)(packet + 32);
  packet = extend_packet(packet);
  patch_length(length_field); /* BUG: points into the old block. */
  free(packet);
  free(next_door);
  return 0;
}
