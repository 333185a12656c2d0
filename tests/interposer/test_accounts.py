"""Peaks, the mmap heap, threads' origins, and what the report says it could not do."""
import socket
import sys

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
        result = execute([sys.executable, "-c", "import asyncio, decimal; print('ran')"],
                         env={"LD_PRELOAD": heapledger.library, "PYTHONMALLOC": "malloc",
                              "HEAPLEDGER_COLLECTOR": f"unix:{tmp_path}/stalled"})
    assert (result.status, result.out, result.err) == (0, "ran\n", "")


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


def test_reserved_space_counts_once_it_can_be_touched(heapledger, build):
    program = build(HEADERS + r"""
        #define MIB (1L << 20)
        #define RESERVE(size) mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        void untouched(void) { RESERVE(4096 * MIB); }
        void committed(void) {
          char *start = RESERVE(64 * MIB);
          for (int i = 0; i < 5; i++) mprotect(start + i * MIB, MIB, PROT_READ | PROT_WRITE);
          mprotect(start + MIB, 2 * MIB, PROT_NONE);
        }
        int main(void) { untouched(); committed(); }""")
    heapledger.run(program)
    assert total(sites_in(heapledger.processes(), "untouched", "mmap")) == [0, 0]
    assert total(sites_in(heapledger.processes(), "committed", "mmap")) == [3 << 20, 1]


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++"]])
def test_a_std_thread_is_traced_to_its_own_creator(heapledger, build, flags):
    heapledger.run(build("""
        #include <thread>
        void leak() { new int; }
        void start_worker() { std::thread(leak).join(); }
        int main() { std::thread(start_worker).join(); }""", "-pthread", *flags, compiler="c++"))
    [site] = sites_in(heapledger.processes(), "leak")
    assert names(site["thread_created"], "start_worker")


def test_no_moment_holds_more_than_the_program_did(heapledger, build):
    program = build(HEADERS + r"""
        void request(size_t size) { free(malloc(size)); }
        void *idle(void *unused) { request(8); pause(); }
        int main(void) {
          for (int i = 0; i < 200; i++) pthread_create(&(pthread_t){0}, 0, idle, 0);
          for (int i = 0; i < 10000000; i++) request(100000);
        }""", "-w", "-fno-builtin", "-pthread")
    heapledger.run(program, options=["--mode=track"])
    processes = heapledger.processes(options=["--at", "peak"])
    assert total(sites_in(processes, "request"))[0] <= 100_000 + 200 * 8
    assert processes[0]["totals"]["peak"]["bytes"] < 200_000


def test_threads_that_free_in_turn_share_one_quarantine(heapledger, build):
    program = build(HEADERS + r"""
        #include <semaphore.h>
        sem_t done;
        void *work(void *unused) {
          for (int i = 0; i < 20000; i++) free(malloc(1000));
          sem_post(&done), pause();
        }
        int main(void) {
          for (int i = 0; i < 32; i++) pthread_create(&(pthread_t){0}, 0, work, 0), sem_wait(&done);
        }""", "-w", "-fno-builtin", "-pthread")
    own_bytes = []
    for size in ("64K", "16M"):
        heapledger.run(program, options=["--quarantine-bytes", size])
        own_bytes.append(heapledger.processes()[0]["memory"]["tool_bytes"])
    assert 8 << 20 < own_bytes[1] - own_bytes[0] < 24 << 20  # With the shadow and the queues.
