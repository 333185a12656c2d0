#include <cstdlib>

#include "support.h"

struct Point {
  double x, y, z;
};

static FRAME Point* make_point() {
  Point* block = new Point();
  KEEP(block);
  return block;
}

static FRAME void dispose_point(Point* block) {
  free(block);  // BUG: needs delete.
  FENCE();
}

int main() {
  dispose_point(make_point());
  return 0;
}
