#include <stdlib.h>

#include "support.h"

static FRAME int* make_scores(void) {
  int* block = calloc(25, sizeof *block);
  KEEP(block);
  return block;
}

static FRAME int find_player(int id) { return id < 25 ? id : -1; }

static FRAME void set_score(int* scores, int id) {
  scores[find_player(id)] = 1234567; /* BUG: -1 is not checked. */
}

int main(void) {
  int* scores = make_scores();
  set_score(scores, 99);
  free(scores);
  return 0;
}
