#include "support.h"

struct Slot {
  long words[3] = {};
  ~Slot() { FENCE(); }
};

struct Reader {
  virtual ~Reader() = default;
  virtual int read() { return 1; }
  long position = 0;
};

struct Writer {
  virtual ~Writer() = default;
  virtual int write() { return 2; }
  long written = 0;
};

struct Channel : Reader, Writer {
  int read() override { return 3; }
  int write() override { return 4; }
  long state[3] = {};
};

static Slot* volatile slots;     // 8 bytes into its block
static Writer* volatile writer;  // 16 bytes into its block

static FRAME void make_slots() { slots = new Slot[10]; }

static FRAME void make_channel() { writer = new Channel; }

int main() {
  make_slots();
  make_channel();
  scrub();
  return 0;
}
