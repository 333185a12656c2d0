"""Sample mode: its estimates, and the checks that its few blocks still get."""
import math
import signal
import statistics

import pytest

from harness import execute, findings_of, names, sites_in, total

SAMPLE = "--mode=sample"
WORKLOAD = r"""
    #include <malloc.h>
    #include <cstdlib>
    #include <cstring>
    #include <random>
    #include <thread>
    std::mt19937 dice(7);
    size_t least, most;
    size_t any_size() { return least + dice() % (most - least + 1) / (1 + dice() % 64); }
    void *keep_malloc() { return malloc(any_size()); }
    void *keep_calloc() { return calloc(1, any_size()); }
    void *keep_new() { return new char[any_size()]; }
    void *keep_aligned() { return memalign(64, any_size()); }
    void *keep_grown() { return realloc(realloc(malloc(any_size()), any_size()), any_size()); }
    void work(int rounds) {
      for (int i = 0; i < rounds; i++) {
        for (auto make : {keep_malloc, keep_calloc, keep_aligned, keep_grown}) {
          void *block = make();
          if (dice() % 2) free(block);
        }
        char *array = (char *)keep_new();
        if (dice() % 2) delete[] array;
      }
    }
    int main(int, char **argv) {
      least = atol(argv[1]), most = atol(argv[2]);
      for (int i = 0; i < 4; i++) std::thread(work, atoi(argv[3]) / 4).join();
    }"""
MAKERS = ("keep_malloc", "keep_calloc", "keep_new", "keep_aligned", "keep_grown")


def figures(heapledger):
    processes = heapledger.processes(options=["--all-sites"])
    return {(maker, key, unit): number
            for maker in MAKERS for key in ("allocated", "outstanding")
            for unit, number in zip(("bytes", "blocks"), total(sites_in(processes, maker), key))}


@pytest.mark.parametrize("sizes", [(1, 64, 40000), (16384, 262144, 400), (1, 65536, 4000)],
                         ids=["small", "large", "mixed"])
def test_estimates_are_unbiased(heapledger, build, sizes):
    program = build(WORKLOAD, compiler="c++")
    heapledger.run(program, *sizes, options=["--mode=track", "--leak-scan=off"])
    exact = figures(heapledger)
    runs = []
    for seed in range(1, 21):
        heapledger.run(program, *sizes, options=[
            SAMPLE, f"--sample-bytes={max(sizes[1] // 4, 1024)}", f"--sample-seed={seed}"])
        runs.append(figures(heapledger))
    for figure, truth in exact.items():
        estimates = [run[figure] for run in runs]
        error_of_mean = statistics.stdev(estimates) / math.sqrt(len(runs))
        assert 0 < error_of_mean < truth / 20, figure
        assert abs(statistics.mean(estimates) - truth) < 4.5 * error_of_mean, figure


def test_a_distance_of_one_byte_is_exact(heapledger, build):
    program = build(WORKLOAD, compiler="c++")
    heapledger.run(program, 1, 500, 400, options=["--mode=track"])
    exact = figures(heapledger)
    heapledger.run(program, 1, 500, 400, options=[SAMPLE, "--sample-bytes=1"])
    assert figures(heapledger) == exact


OVERRUNS = r"""
    #include <stdlib.h>
    #include <string.h>
    char *make_row(void) { return malloc(32); }
    void fill_row(char *row) { memset(row, 'x', 33); }
    int main(void) {
      for (int i = 0; i < 100000; i++) { char *row = make_row(); fill_row(row); free(row); }
    }"""


def test_sampled_blocks_have_canaries(heapledger, build):
    result = heapledger.run(build(OVERRUNS, "-w", "-fno-builtin"),
                            options=[SAMPLE, "--sample-bytes=32K", "--sample-seed=1"])
    [finding] = findings_of(heapledger.processes())
    assert (result.status, finding["kind"], finding["size"]) == (0, "overflow", 32)
    assert 50 < finding["count"] < 200 and names(finding["allocated"], "make_row")


def test_a_guarded_sample_names_the_instruction(heapledger, build):
    result = heapledger.run(build(OVERRUNS, "-w", "-fno-builtin"),
                            options=[SAMPLE, "--sample-bytes=4K", "--guard=sample:10"])
    assert result.status == 128 + signal.SIGSEGV
    assert names(findings_of(heapledger.processes())[0]["accessed"], "fill_row")


def test_the_pool_of_guarded_blocks_is_bounded(heapledger, build):
    program = build(r"""
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          for (int i = 0; i < 20000; i++) *(char *)malloc(8) = 1;
          int mappings = 0, letter;
          for (FILE *maps = fopen("/proc/self/maps", "r"); (letter = getc(maps)) != EOF;)
            mappings += letter == '\n';
          printf("%d", mappings);
        }""")
    mappings = int(heapledger.run(program, options=["--mode=track", "--guard=sample:1"]).out)
    assert 2 * 4000 < mappings < 2 * 4096 + 200


def test_floating_point_flags_are_left_alone(heapledger, build):
    program = build(r"""
        #include <fenv.h>
        #include <stdlib.h>
        int main(void) {
          for (int i = 0; i < 100000; i++) free(malloc(i % 999));
          return fetestexcept(FE_ALL_EXCEPT) != 0;
        }""", "-lm", "-fno-builtin")
    assert (execute([program]).status, heapledger.run(program, options=[SAMPLE]).status) == (0, 0)
    processes = heapledger.processes(options=["--all-sites"])
    assert total(sites_in(processes, "main"), "allocated")[0] > 0
