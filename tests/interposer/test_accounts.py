"""Peaks, the mmap heap, threads' origins, and what the report says it could not do."""
import socket

import pytest

from harness import execute, names, sites_in, total

HEADERS = "".join(f"#include <{name}.h>\n" for name in (
    "pthread", "stdio", "stdlib", "string", "sys/mman", "sys/resource", "unistd"))


def test_peak_between_ticks_is_exact_and_has_its_holders(heapledger, build):
    program = build(HEADERS + r"""
        void *held[1000];
        void burst(void) { for (int i = 0; i < 1000; i++) held[i] = malloc(1000); }
        int main(void) {
          burst();
          for (int i = 0; i < 1000; i++) free(held[i]);
          free(realloc(malloc(600000), 700000));
        }""")
    heapledger.run(program)
    assert heapledger.processes()[0]["totals"]["peak"] == {"bytes": 1_000_000, "blocks": 1000}
    at_peak = total(sites_in(heapledger.processes(options=["--at", "peak"]), "burst"))[0]
    assert 970_000 <= at_peak <= 1_000_000


def test_one_call_that_reaches_several_functions_keeps_its_sites_apart(heapledger, build):
    program = build(HEADERS + r"""
        #include <sys/wait.h>
        void *deeper(size_t size) { return malloc(size); }
        void *(*makers[])(size_t) = {malloc, deeper, valloc};
        void round_of(size_t size) { for (int i = 0; i < 3; i++) makers[i](size << i); }
        int main(void) {
          for (int i = 0; i < 10; i++) {
            if (i == 7 && fork() != 0) return wait(0) < 0;
            round_of(100);
          }
        }""")
    heapledger.run(program)
    for process, rounds in zip(heapledger.processes(), (7, 3), strict=True):
        assert total(sites_in([process], "deeper")) == [200 * rounds, rounds]
        assert total(sites_in([process], "round_of")) == [700 * rounds, 3 * rounds]


def test_mappings_follow_partial_unmapping_and_moves(heapledger, build):
    program = build(HEADERS + r"""
        #define MAP(pages) mmap(0, (pages) * 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        void holed(void) { munmap((char *)MAP(10) + 4096, 2 * 4096); }
        void gone(void) { munmap(MAP(3), 3 * 4096); }
        void *small(void) { return MAP(1); }
        void grown(void *start) { mremap(start, 4096, 50 * 4096, MREMAP_MAYMOVE); }
        int main(void) { holed(); gone(); grown(small()); }""")
    heapledger.run(program)
    found = {name: total(sites_in(heapledger.processes(), name, "mmap"))
             for name in ("holed", "gone", "small", "grown")}
    assert found == {"holed": [8 * 4096, 1], "gone": [0, 0], "small": [0, 0],
                     "grown": [50 * 4096, 1]}


def test_leaked_pool_is_traced_to_the_call_that_made_it(heapledger, build):
    library = build(HEADERS + r"""
        void *work(void *more) {
          void *scratch = malloc(4321);
          pthread_t next;
          if (more && !pthread_create(&next, 0, work, 0)) pthread_join(next, 0);
          return scratch;
        }
        void open_pool(void) { pthread_t t; pthread_create(&t, 0, work, &t); pthread_join(t, 0); }
        """, "-shared", "-fPIC", name="libpool.so")
    program = build("void open_pool(void); int main(void) { open_pool(); }", library)
    heapledger.run(program)
    [site] = [site for site in sites_in(heapledger.processes(), "work")
              if site["scope"] == "libpool"]
    assert site["outstanding"] == {"bytes": 8642, "blocks": 2}
    assert names(site["thread_created"], "open_pool")
    assert "open_pool" in heapledger("report", heapledger.ledger).out


@pytest.mark.parametrize("options, before_exit, reason", [
    (["--leak-scan=off"], "", "it is turned off"),
    ([], "setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});", "no descriptor is free"),
])
def test_without_a_scan_the_totals_stay(heapledger, build, options, before_exit, reason):
    program = build(HEADERS + "void leak(void) { malloc(777); }"
                    f"int main(void) {{ leak(); {before_exit} }}", "-w")
    result = heapledger.run(program, options=options, quiet=False)
    assert reason in " ".join(result.err.split())
    [site] = sites_in(heapledger.processes(), "leak")
    assert site["outstanding"] == {"bytes": 777, "blocks": 1}
    assert "definitely_lost" not in site


def test_own_malloc_is_a_stated_blind_spot(heapledger, build):
    program = build(HEADERS + r"""
        static _Alignas(16) char pool[1 << 20], *next = pool;
        void *malloc(size_t size) { return (next += (size + 15) & ~15ul) - ((size + 15) & ~15ul); }
        void *calloc(size_t count, size_t size) { return malloc(count * size); }
        void *realloc(void *old, size_t size) { return memmove(malloc(size), old ?: pool, size); }
        void free(void *block) {}
        int main(void) { puts(strdup("ran")); }""", "-fno-builtin")
    result = heapledger.run(program, quiet=False)
    assert result.out == "ran\n"
    assert "defines malloc itself" in " ".join(result.err.split())


def test_collector_that_never_reads_does_not_hold_the_program(heapledger, tmp_path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "stalled"))
        listener.listen()
        result = execute(["/usr/bin/python3", "-c", "import asyncio, decimal; print('ran')"],
                         env={"LD_PRELOAD": heapledger.library, "PYTHONMALLOC": "malloc",
                              "HEAPLEDGER_COLLECTOR": f"unix:{tmp_path}/stalled"})
    assert (result.status, result.out) == (0, "ran\n")
    assert "it does not answer" in result.err


def test_without_the_timer_thread_allocations_send_updates(heapledger, build):
    program = build(HEADERS + r"""
        #include <signal.h>
        #include <sys/syscall.h>
        void leak(void) { malloc(777); }
        int main(void) {
          leak();
          system("ls /proc/$PPID/task | wc -l");
          for (int i = 0; i < 200; i++) {
            for (int j = 0; j < 2000; j++) free(malloc(8));
            usleep(1000);
          }
          syscall(SYS_kill, getpid(), SIGKILL);
        }""", "-w", "-fno-builtin")
    result = heapledger.run(program, options=["--timer-thread=off"])
    assert (result.status, result.out) == (137, "1\n")
    assert total(sites_in(heapledger.processes(), "leak")) == [777, 1]
