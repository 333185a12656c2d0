"""Cost grows no faster than the job. It is counted in instructions and pages, never timed."""
import platform
import re

import pytest

from harness import execute, findings_of, program_or_skip, sites_in, total

MIB = 1 << 20
HEADERS = r"""
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void print_peak(void) {
      FILE *status = fopen("/proc/self/status", "r");
      for (char line[200]; fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) printf("%ld\n", atol(line + 6) << 10);
    }
    // Each path is another stack.
    __attribute__((noinline)) void *along(unsigned long path, int depth, size_t size) {
      void *volatile block;
      if (depth == 0) block = malloc(size);
      else if (path & 1) { block = along(path >> 1, depth - 1, size); asm volatile("nop"); }
      else block = along(path >> 1, depth - 1, size);
      return block;
    }
    """


@pytest.fixture
def instructions(heapledger):
    def count(*command, **settings):
        """Natively, without settings."""
        env = {f"HEAPLEDGER_{name}": value for name, value in settings.items()}
        if settings:
            env |= {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_TIMER_THREAD": "off",
                    "HEAPLEDGER_OUTPUT": heapledger.ledger}
        result = execute([program_or_skip("valgrind"), "--tool=cachegrind", "--cache-sim=no",
                          "--cachegrind-out-file=/dev/null", *command], heapledger.folder, env)
        assert result.status == 0, result.err
        return int(re.findall(r"I +refs: +([\d,]+)", result.err)[-1].replace(",", ""))
    return count


def peak_over_native(heapledger, *command, options=()):
    recorded = heapledger.run(*command, options=options)
    assert recorded.status == 0, recorded.err
    return int(recorded.out) - int(execute(command).out)


PAIRS = HEADERS + r"""
    __attribute__((noinline)) void pairs(int depth, long count, int aligned) {
      if (depth > 0) pairs(depth - 1, count, aligned);
      for (void *volatile block; depth == 0 && count-- > 0; free(block))
        block = aligned ? aligned_alloc(64, 64) : malloc(48);
    }
    int main(int argc, char **argv) { pairs(27, atol(argv[1]), argc > 2); }"""


# About a tenth above what gcc 12 gives. A pair that leaves the warm path takes twice as many.
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the counts are those of x86-64")
@pytest.mark.parametrize("settings, shape, most", [
    ({"MODE": "sample", "SAMPLE_BYTES": "1G"}, [], 180),
    ({"MODE": "track"}, [], 580),
    ({"MODE": "track"}, ["aligned"], 660),
    ({"MODE": "track", "ALLOCATOR": "program"}, [], 680),
    ({"MODE": "full", "QUARANTINE": "256K"}, [], 1320),
    ({"MODE": "full", "QUARANTINE": "256K"}, ["aligned"], 1400),
], ids=["sample", "track", "track aligned", "own allocator", "full", "full aligned"])
def test_instructions_of_the_warm_path(build, instructions, settings, shape, most):
    program = build(PAIRS, "-O1")
    short, long = (instructions(program, count, *shape, **settings) for count in (50_000, 250_000))
    assert 0.8 * most < (long - short) / 200_000 < most


def test_idle_threads_take_a_few_pages_each(heapledger, build):
    program = build(HEADERS + r"""
        pthread_barrier_t all;
        void *idle(void *unused) {
          for (size_t size = 8; size < 4096; size *= 2) free(malloc(size));
          pthread_barrier_wait(&all);
          pause();
        }
        int main(void) {
          pthread_barrier_init(&all, 0, 1001);
          for (pthread_t thread, count = 0; count < 1000; count++)
            if (pthread_create(&thread, 0, idle, 0)) return 1;
          pthread_barrier_wait(&all);
          print_peak();
        }""", "-pthread")
    assert peak_over_native(heapledger, program) < 1000 * (64 << 10)


def test_threads_that_share_sites_share_counters_and_lose_no_count(heapledger, build):
    program = build(HEADERS + r"""
        pthread_barrier_t all;
        void *visit(void *unused) {
          pthread_barrier_wait(&all);
          for (int path = 0; path < 8192; path++) free(along(path, 13, 10));
          pthread_barrier_wait(&all);
          return 0;
        }
        int main(void) {
          pthread_t threads[200];
          pthread_barrier_init(&all, 0, 200);
          for (int i = 0; i < 200; i++) pthread_create(threads + i, 0, visit, 0);
          for (int i = 0; i < 200; i++) pthread_join(threads[i], 0);
          print_peak();
        }""", "-pthread")
    unshared_bytes = 200 * 8192 * 32
    assert peak_over_native(heapledger, program, options=["--mode=track"]) < unshared_bytes
    sites = sites_in(heapledger.processes(options=["--all-sites"]), "along")
    assert total(sites, "allocated") == [200 * 8192 * 10, 200 * 8192]
    assert total(sites) == [0, 0]


def test_samples_of_stacks_that_never_repeat_are_bounded_and_still_counted(heapledger, build):
    program = build(HEADERS + r"""
        int main(int argc, char **argv) {
          for (long i = atol(argv[1]); i > 0; i--)
            free(along(i * 0x9e3779b97f4a7c15 >> 4, 60, 100));
          for (int i = 0; i < 3; i++) along(0, 40, 7777);
          print_peak();
        }""")
    options = ["--mode=sample", "--sample-bytes=1"]
    short = peak_over_native(heapledger, program, 30_000, options=options)
    assert peak_over_native(heapledger, program, 150_000, options=options) < short * 1.3
    [process] = heapledger.processes(options=["--max-sites=5"])
    assert process["totals"]["allocated"]["bytes"] >= 150_000 * 100
    # A stack is whole from its second time on.
    is_whole = {site["outstanding"]["blocks"]: len(site["frames"]) > 40
                for site in sites_in([process], "along") if site["outstanding"]["bytes"]}
    assert is_whole == {1: False, 2: True}
    assert "innermost 10" in " ".join(heapledger("report", heapledger.ledger).out.split())


def test_a_huge_block_grows_without_a_copy(heapledger, build):
    program = build(HEADERS + r"""
        int main(void) {
          char *block = malloc(100 << 20);
          for (size_t size = 200 << 20; size <= 1000 << 20; size += 200 << 20)
            block = realloc(block, size);
          print_peak();
          return !block;
        }""")
    assert peak_over_native(heapledger, program) < 30 * MIB


def test_a_growing_block_costs_sample_mode_no_more_than_full(build, instructions):
    program = build(HEADERS + r"""
        int main(void) {
          char *block = 0;
          for (size_t size = 16; size < 4 << 20; size += 16) block = realloc(block, size);
        }""")
    assert instructions(program, MODE="sample") < instructions(program, MODE="full")


CHILD = HEADERS + r"""
    void *list;
    int main(int argc, char **argv) {
      for (int i = 0; i < 20000; i++) { void **block = malloc(24); *block = list; list = block; }
      char *victim = along(0, 0, 24);
      if (fork() == 0) {
        free(malloc(5));
        victim[24] = 1;
        // A child of its own shares the page that it has written.
        int ends[2];
        pipe(ends);
        if ((!strcmp(argv[1], "fork") && fork() == 0) ||
            (!strcmp(argv[1], "clone") && syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0)) {
          close(ends[1]);
          syscall(SYS_exit_group, read(ends[0], ends, 1));
        }
        _exit(0);
      }
      wait(0);
    }"""


@pytest.mark.parametrize("then", ["nothing", "fork", "clone"])
def test_a_child_skips_its_parents_heap_but_finds_what_it_has_damaged(heapledger, build, then):
    heapledger.run(build(CHILD, "-w"), then, options=["--timer-thread=off"])
    parent, child = heapledger.processes()[:2]
    assert [finding["kind"] for finding in findings_of([parent, child])] == ["overflow"]
