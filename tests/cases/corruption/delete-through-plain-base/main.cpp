#include "support.h"

struct Shape {
  long id = 0;  // BUG: deleted through Shape, but no virtual destructor.
};

struct Polygon : Shape {
  double corners[8] = {};
};

static FRAME Shape* make_polygon() {
  Shape* block = new Polygon;
  KEEP(block);
  return block;
}

static FRAME void dispose_shape(Shape* block) {
  delete block;
  FENCE();
}

int main() {
  dispose_shape(make_polygon());
  return 0;
}
