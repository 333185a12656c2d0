"""Lost or reachable, by whom, and whose."""
import sys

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


def test_what_destructors_cannot_free_any_more_is_not_lost(heapledger, cuda):
    processes = cuda.record(heapledger, r"""
CUdeviceptr dropped, refused;
void destroy_statics(void) {
  dropped = 0;
  assert(cuMemFree_v2(refused) == CUDA_ERROR_DEINITIALIZED);
}
STEP(make_dropped, OK(cuMemAlloc_v2(&dropped, 100)))
STEP(make_refused, OK(cuMemAlloc_v2(&refused, 200)))
STEP(make_lost, OK(cuMemAlloc_v2(&p, 300)))
int main(void) {
  atexit(destroy_statics), atexit(stand_in_shut_down);
  use_device(0), make_dropped(), make_refused(), make_lost();
}
""", options=["--fail-on=finding"])
    assert held(processes, "make_dropped", key="still_reachable") == [100, 1]
    assert held(processes, "make_refused") == [0, 0]
    assert held(processes, "make_lost", key="definitely_lost") == [300, 1]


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
    cuda.record(heapledger, "int main(void) { CUdeviceptr p; use_device(0); cuMemAlloc_v2(&p, 9); }")
    gate = ["report", "--fail-on=leak", heapledger.ledger]
    assert heapledger(*gate).status != 0
    rules = heapledger("report", "--generate-suppressions=-", heapledger.ledger).out
    (heapledger.folder / "rules").write_text(rules)
    assert heapledger(*gate, "--suppressions=rules").status == 0


def test_a_python_program_that_keeps_addresses_in_ints(heapledger, cuda):
    (heapledger.folder / "main.py").write_text(f"""
import ctypes, os
driver, word = ctypes.CDLL({str(cuda.driver)!r}), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(word), 0)
driver.cuCtxSetCurrent(word)
def allocate(size):
    driver.cuMemAlloc_v2(ctypes.byref(word), ctypes.c_size_t(size))
    return word.value
def keep(): return allocate(1000)
buffers = [keep() for _ in range(5)]
word.value = 0
os._exit(0)
""")
    assert heapledger.run(sys.executable, "main.py").status == 0
    [site] = sites_in(heapledger.processes(options=["--heap=cuda"]), "keep", "cuda")
    assert (site["still_reachable"]["bytes"], site["scope"]) == (5000, "app")
    assert site["held_by"][0]["name"] == "buffers"
