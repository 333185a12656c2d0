#include <new>

#include "support.h"

struct Named {
  virtual ~Named() = default;
  long name = 0;
};

struct Counted {
  virtual ~Counted() = default;
  long count = 0;
};

struct Widget : Named, Counted {
  char body[100] = {};
};

struct alignas(128) Line {
  char bytes[256] = {};
};

template <class T>
static FRAME T* opaque(T* pointer) {
  return pointer;
}

static FRAME void exercise() {
  delete opaque<Counted>(new Widget);  // Through the second base.
  delete[] opaque(new Widget[3]);      // With a length cookie.
  delete[] opaque(new char[0]);
  delete opaque(new (std::nothrow) long(1));
  delete[] opaque(new (std::nothrow) int[7]());
  delete opaque(new Line);
  delete[] opaque(new Line[3]);
  delete opaque<Widget>(nullptr);

  void* raw = opaque(::operator new(sizeof(Widget)));
  opaque(new (raw) Widget)->~Widget();
  ::operator delete(raw, sizeof(Widget));
  FENCE();
}

int main() {
  exercise();
  return 0;
}
