"""A request that fails comes first in the report, with who held the memory then."""
import pytest

from harness import names
from pages import readable_text
from stand_in import MIB, text_of


def test_on_a_device(heapledger, cuda):
    cuda.record(heapledger, r"""
CUdeviceptr cache[7], other;
STEP(fill_cache, for (int i = 0; i < 7; i++) OK(cuMemAlloc_v2(&cache[i], 1024 * MIB)))
STEP(ask_too_much, assert(cuMemAlloc_v2(&p, 2048 * MIB) == CUDA_ERROR_OUT_OF_MEMORY))
int main(void) {
  use_device(1);
  OK(cuMemAlloc_v2(&other, MIB));
  use_device(0), fill_cache(), ask_too_much();
  for (int i = 0; i < 7; i++) OK(cuMemFree_v2(cache[i]));
}
""", options=["--fail-on=finding,leak"])
    [failure] = heapledger.json("report", heapledger.ledger)["out_of_memory"]
    assert [failure[key] for key in ("heap", "device", "bytes", "count", "scope")] == [
        "cuda", 0, 2048 * MIB, 1, "app"]
    [then] = failure["held"]
    assert then["bytes"] == 7168 * MIB and names(then["owners"][0]["frames"], "fill_cache")
    said = text_of(heapledger)
    assert said.startswith(
        "heapledger: Out of memory: a request for 2.00 GiB failed in the cuda heap on device 0.")
    assert said.index("> ask_too_much") < said.index("held 7.00 GiB then") < said.index(
        "> fill_cache")
    page = readable_text(heapledger("report", "--format=html", heapledger.ledger).out)
    assert "7.00 GiB held then by app" in page


HOST = r"""
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <new>
void *volatile cache[8];
void fill_cache() { for (auto &block : cache) block = malloc(16 << 20); }
void ask_too_much(size_t size) { %s; }
int main(int argc, char **argv) {
  fill_cache();
  for (int i = 0; i < atoi(argv[1]); i++) ask_too_much(1UL << 47);
  for (auto &block : cache) free(block);
}
"""


@pytest.mark.parametrize("mode", ["full", "sample"])
@pytest.mark.parametrize("call", [
    "errno = 0; assert(!malloc(size) && errno == ENOMEM)", "assert(!calloc(size / 8, 8))",
    "assert(!realloc(cache[0], size) && errno == ENOMEM)", "assert(!aligned_alloc(4096, size))",
    "try { cache[0] = new char[size]; abort(); } catch (std::bad_alloc &) {}"])
def test_in_malloc(heapledger, build, call, mode):
    program = build(HOST % call, compiler="c++")
    assert heapledger.run(program, 1, options=[f"--mode={mode}", "--fail-on=finding"]).status == 0
    [failure] = heapledger.json("report", heapledger.ledger)["out_of_memory"]
    assert (failure["heap"], failure["bytes"], failure["count"]) == ("malloc", 1 << 47, 1)
    assert names(failure["frames"], "ask_too_much")
    owner = failure["held"][0]["owners"][0]
    assert names(owner["frames"], "fill_cache") and owner["outstanding"]["bytes"] == 128 * MIB


def test_endless_failures_are_counted_and_keep_few_moments(heapledger, build):
    assert heapledger.run(build(HOST % "malloc(size)", compiler="c++"), 20000).status == 0
    report = heapledger.json("report", heapledger.ledger)
    [failure] = report["out_of_memory"]
    assert failure["count"] == 20000 and failure["held"]
    assert len(report["processes"][0]["marks"]) < 200
