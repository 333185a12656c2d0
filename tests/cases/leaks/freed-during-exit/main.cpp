#include <cstdlib>

#include "support.h"

extern "C" void codec_load_tables();

static struct Catalogue {
  int* volatile items = nullptr;
  ~Catalogue() { delete[] items; }
} catalogue;

static void* volatile journal;
static void* volatile banner;

static FRAME void fill_catalogue() { catalogue.items = new int[100](); }

static FRAME void open_journal() { journal = calloc(1, 700); }

static FRAME void make_banner() { banner = calloc(1, 33); }

int main() {
  atexit([] { free(journal); });
  fill_catalogue();
  open_journal();
  codec_load_tables();
  make_banner();
  scrub();
  return 0;
}
