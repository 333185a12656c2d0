"""Lost or reachable, by whom, and whose."""
import sys

import pytest

from harness import sites_in
from stand_in import MIB, held, text_of


def test_classes_and_holders(heapledger, cuda):
    processes = cuda.record(heapledger, r"""
struct { CUdeviceptr *buffers; } model;
CUdeviceptr middle, *staging;
CUstream stream;
STEP(dropped, OK(cuMemAlloc_v2(&p, 100)))
STEP(behind_dropped, OK(cuMemAlloc_v2(malloc(8), 200)))
STEP(in_model, OK(cuMemAlloc_v2(model.buffers = malloc(8), 300)))
STEP(by_middle, OK(cuMemAlloc_v2(&p, 400)); middle = p + 16)
STEP(in_pinned, OK(cuMemHostAlloc((void **)&staging, 64, 0)); OK(cuMemAlloc_v2(staging, 500)))
STEP(lose_stream, CUstream lost; OK(cuStreamCreate(&lost, 0)))
STEP(keep_stream, OK(cuStreamCreate(&stream, 0)))
int main(void) {
  use_device(0);
  dropped(), behind_dropped(), in_model(), by_middle(), in_pinned(), lose_stream(), keep_stream();
}
""")
    assert held(processes, "dropped", key="definitely_lost") == [100, 1]
    assert held(processes, "behind_dropped", key="indirectly_lost") == [200, 1]
    assert held(processes, "by_middle", key="possibly_lost") == [400, 1]
    assert held(processes, "in_pinned", key="still_reachable") == [500, 1]
    [kept] = sites_in(processes, "in_model", "cuda")
    assert [step["name"] for step in kept["held_by"]] == ["model", "in_model"]
    for function, fate in (("lose_stream", "definitely_lost"), ("keep_stream", "still_reachable")):
        assert held(processes, function, "cuda-handles", fate, None) == [0, 1]
    assert "cuStreamCreate libcuda.so.1 > lose_stream main.c:" in text_of(heapledger)


def test_managed_memory_is_not_read(heapledger, cuda):
    processes = cuda.record(heapledger, r"""
CUdeviceptr outer;
STEP(inner, OK(cuMemAlloc_v2((CUdeviceptr *)outer, 100)))
int main(void) { use_device(0); OK(cuMemAllocManaged(&outer, MIB, 1)); inner(); }
""")
    assert held(processes, "main", "cuda-managed", "still_reachable") == [MIB, 1]
    assert held(processes, "inner", key="definitely_lost") == [100, 1]
    assert "does not read managed or device memory" in text_of(heapledger)


@pytest.mark.parametrize("status", [4, 700], ids=["shut down", "after a kernel's fault"])
def test_what_destructors_cannot_free_any_more_is_not_lost(heapledger, cuda, status):
    processes = cuda.record(heapledger, r"""
CUdeviceptr dropped[2], refused;
void destroy_earlier(void) { dropped[0] = 0, assert(cuMemFree_v2(refused) != 0); }
void destroy_later(void) { dropped[1] = 0; }
STEP(make_dropped, OK(cuMemAlloc_v2(dropped, 100) || cuMemAlloc_v2(dropped + 1, 100)))
STEP(make_refused, OK(cuMemAlloc_v2(&refused, 200)))
STEP(make_lost, OK(cuMemAlloc_v2(&p, 300)))
int main(int argc, char **argv) {
  atexit(destroy_earlier);
  use_device(0), make_dropped(), make_refused(), make_lost();
  atexit(destroy_later);
  stand_in_refuse_frees(atoi(argv[1]));
}
""", status, options=["--fail-on=finding"])
    assert held(processes, "make_dropped", key="still_reachable") == [200, 2]
    assert held(processes, "make_refused") == [0, 0]
    assert held(processes, "make_lost", key="definitely_lost") == [300, 1]


def test_a_handler_that_exits_from_within_a_call(heapledger, cuda):
    processes = cuda.record(heapledger, r"""
CUdeviceptr block;
void release(void) { OK(cuMemFree_v2(block)); }
int main(void) {
  use_device(0), cuMemAlloc_v2(&block, 100), atexit(release), signal(SIGUSR1, exit);
  stand_in_raise_in_copies(SIGUSR1), cuMemcpy(block, block, 1);
}
""", status=10)
    assert (held(processes, "main", key="allocated"), held(processes, "main")) == ([100, 1], [0, 0])


def test_registered_memory_shares_the_fate_of_what_it_lies_in(heapledger, cuda):
    processes = cuda.record(heapledger, r"""
char array[9000], *base;
STEP(in_array, OK(cuMemHostRegister_v2(array, 100, 0)))
STEP(in_kept, OK(cuMemHostRegister_v2((base = malloc(9000)) + 4096, 200, 0)))
STEP(in_lost, OK(cuMemHostRegister_v2(malloc(9000), 300, 0)))
int main(void) { use_device(0), in_array(), in_kept(), in_lost(); }
""")
    assert [held(processes, function, "cuda-pinned", "still_reachable")[0]
            for function in ("in_array", "in_kept", "in_lost")] == [100, 200, 0]


def test_a_reservation_with_many_blocks(heapledger, cuda):
    """Each of the driver's records points into it, which must not be quadratic."""
    processes = cuda.record(heapledger, r"""
CUdeviceptr range;
int main(void) {
  CUmemAllocationProp on = physical_on(0);
  use_device(0), cuMemAddressReserve(&range, 1024 * MIB, 0, 0, 0);
  for (CUdeviceptr at = 0, handle; at < 150000 * 4096; at += 4096) {
    OK(cuMemCreate(&handle, 4096, &on, 0) || cuMemMap(range + at, 4096, 0, handle, 0));
    OK(cuMemRelease(handle));
  }
}
""")
    assert held(processes, "main", key="still_reachable")[1] == 150_000


def test_device_memory_belongs_to_the_runtimes_caller(heapledger, cuda):
    def library(soname, text, *flags):
        return cuda.build("#include <stdlib.h>\n#include \"driver.h\"\n" + text,
                          heapledger.folder / soname, "-shared", "-fPIC", f"-Wl,-soname,{soname}",
                          *flags, linked=False)

    runtime = library("libcudart.so.13",
                      "int cudaMalloc(CUdeviceptr *p, size_t n) { return cuMemAlloc_v2(p, n); }")
    users = [library(f"lib{name}.so.9", "int cudaMalloc(void *, size_t);"
                     f"void {name}_make(void **p) {{ cudaMalloc(*p = malloc(8), 1000); }}")
             for name in ("cublas", "cudnn", "nccl", "nvinfer")]
    program = cuda.build(r"""
STEP(leak_handle, cublas_make(&h))
STEP(others, cudnn_make(&h); nccl_make(&h); nvinfer_make(&h); cudaMalloc(&p, 7UL))
int main(void) { use_device(0), leak_handle(), others(); }
""", heapledger.folder / "main", *users, runtime, f"-Wl,-rpath,{heapledger.folder}")
    assert heapledger.run(program).status == 0
    processes = heapledger.processes()
    assert {scope["name"]: scope["outstanding"]["bytes"] for scope in processes[0]["scopes"]
            if scope["heap"] == "cuda" and scope["outstanding"]["bytes"]} == {
                "cuBLAS": 1000, "cuDNN": 1000, "NCCL": 1000, "TensorRT": 1000, "app": 7}
    assert held(processes, "leak_handle", key="indirectly_lost") == [1000, 1]
    assert {site["scope"] for site in sites_in(processes, "leak_handle")} == {"CUDA"}


def test_generated_suppressions_cover_device_blocks(heapledger, cuda):
    cuda.record(heapledger, "int main() { CUdeviceptr p; use_device(0); cuMemAlloc_v2(&p, 9); }")
    gate = ["report", "--fail-on=leak", heapledger.ledger]
    assert heapledger(*gate).status != 0
    rules = heapledger("report", "--generate-suppressions=-", heapledger.ledger).out
    (heapledger.folder / "rules").write_text(rules)
    assert heapledger(*gate, "--suppressions=rules").status == 0


PYTHON_PRELUDE = """
import ctypes, os, sys
driver, word = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(word), 0)
driver.cuCtxSetCurrent(word)
def allocate(function, size):
    function(ctypes.byref(word), ctypes.c_size_t(size), 1)
    address, word.value = word.value, 0
    return address
"""


@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
def test_a_python_program_that_keeps_addresses_in_ints(heapledger, cuda, ending):
    (heapledger.folder / "main.py").write_text(PYTHON_PRELUDE + """
def keep(): return allocate(driver.cuMemAlloc_v2, 1000)
buffers = [keep() for _ in range(5)]
""" + ending)
    assert heapledger.run(sys.executable, "main.py", cuda.driver).status == 0
    [site] = sites_in(heapledger.processes(options=["--heap=cuda"]), "keep", "cuda")
    assert (site["still_reachable"]["bytes"], site["scope"]) == (5000, "app")
    assert site["held_by"][0]["name"] == "buffers"


def test_the_search_for_pythons_garbage_touches_no_managed_memory(heapledger, cuda):
    (heapledger.folder / "main.py").write_text(PYTHON_PRELUDE + """
import gc
gc.disable()
hidden = [str(allocate(driver.cuMemAllocManaged, 1000)) for _ in range(20)]
for _ in range(20): cycle = []; cycle.append(cycle)
libc, resident = ctypes.CDLL(None), ctypes.c_uint8()
class Last:
    def __del__(self, libc=libc, ctypes=ctypes, resident=resident, hidden=hidden):
        for address in hidden:
            libc.mincore(ctypes.c_void_p(int(address)), 1, ctypes.byref(resident))
            libc.printf(b"%d", resident.value & 1)
last = Last()  # It goes after the scan before the shutdown.
""")
    assert heapledger.run(sys.executable, "main.py", cuda.driver).out == "0" * 20
