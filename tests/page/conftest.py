"""Recordings that several tests of the page read."""
from pathlib import Path

import pytest

from harness import ROOT, Heapledger, compile_text

LIBRARY = r"""
#include <stdlib.h>
void *cache_insert(long size) { return malloc(size); }
"""

# STEPS WORKERS TABLE_BYTES. libcache's blocks grow and are freed at the end. Beside them lie a far
# larger mapping with a pool in it, and a peak that passes.
SERVICE = r"""
#include <heapledger.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
void *cache_insert(long size);
void *volatile kept[9], *volatile entries[2000], *volatile sink;
void small_table(void) { kept[0] = malloc(1000); }
void large_table(long size) { kept[1] = malloc(size); }
void a_function_with_a_name_so_long_that_no_column_of_any_table_has_room_for_it(long size) {
  small_table();
  large_table(size);
  kept[2] = malloc(777);
}
void needle(void) { kept[3] = malloc(11); }
void descend(int depth) { depth ? descend(depth - 1) : needle(); }
void lose_block(void) { sink = malloc(1001); sink = NULL; }
void keep_the_middle(void) { kept[4] = (char *)malloc(2002) + 1000; }
void load_model(void) { sink = malloc(12 << 20); usleep(60000); free(sink); sink = NULL; }
void open_pool(void) {
  char *chunk = kept[5] = mmap(NULL, 32 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  heapledger_allocated(heapledger_heap("arena", "mmap"), chunk, 5000);
}
void serve(int steps) {
  for (int i = 0; i < steps; i++, usleep(1000))
    entries[i] = cache_insert(4000), free(sink = malloc(40));
  for (int i = 0; i < steps; i++) free(entries[i]);
}
int main(int count, char **words) {
  a_function_with_a_name_so_long_that_no_column_of_any_table_has_room_for_it(atol(words[3]));
  descend(90);
  lose_block();
  keep_the_middle();
  open_pool();
  load_model();
  heapledger_mark("loaded");
  int workers = atoi(words[2]);
  for (int i = 0; i < workers; i++)
    if (fork() == 0) serve(atoi(words[1])), exit(0);
  if (workers == 0) serve(atoi(words[1]));
  while (wait(NULL) > 0) {}
}
"""


@pytest.fixture(scope="session")
def recordings(request, tmp_path_factory):
    """The command, in a folder with the ledgers `service`, `workers`, `larger` and `cut`."""
    folder = tmp_path_factory.mktemp("recordings")
    heapledger = Heapledger(Path(request.config.getoption("heapledger")).resolve(), folder)
    library = compile_text(LIBRARY, folder / "libcache.so", ["-shared", "-fPIC"])
    program = compile_text(SERVICE, folder / "app", [f"-I{ROOT}/interposer/include", library])
    for name, arguments, options in [("service", (600, 0, 3000), ["--max-frames=128"]),
                                     ("workers", (600, 2, 3000), []),
                                     ("larger", (600, 0, 190 << 20), ["--max-frames=128"]),
                                     ("cut", (0, 0, 3000), ["--max-frames=32"])]:
        assert heapledger.run(program, *arguments, options=options, ledger=name).status == 0
    return heapledger


@pytest.fixture
def service(page, recordings):
    """The page, open on that ledger."""
    page.open_output(recordings, "report", "service")
    return page
