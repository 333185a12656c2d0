"""PyTorch's real allocators: on a GPU if there is one, and always on the stand-ins."""
from pathlib import Path

import pytest

from harness import RUNTIMES, findings_of, total
from stand_in import MIB, heap_of, text_of

PYTHON = RUNTIMES / "python-cuda/bin/python"
ALLOCATORS = ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]
SCRIPT = """
import ctypes, os, sys, torch
history = []
def step(index):
    scratch = torch.empty(3_000_000 + index, device="cuda")
    history.append(torch.empty(100_000 + 77 * index, device="cuda"))
def forget_a_reference():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.empty(1 << 20, device="cuda")))
for index in range(200): step(index)
torch.cuda.empty_cache()
for index in range(20): forget_a_reference()
for index in range(20): step(index)
print(torch.cuda.memory_allocated(), torch.cuda.memory_reserved(), flush=True)
try: torch.empty(1 << 38, device="cuda") if sys.argv[1] == "fail" else None
except torch.OutOfMemoryError: os._exit(0)
if sys.argv[1] == "stop": os._exit(0)
"""


@pytest.fixture(params=["stand-in", "device"])
def record(request, heapledger, cuda):
    """record(allocator, ending, mode) returns the process, and PyTorch's two figures."""
    if not PYTHON.exists():
        pytest.skip(f"needs {PYTHON}, from tests/runtimes/setup --cuda")
    env = {}
    if request.param == "stand-in":
        runtime = cuda.library("runtime.c", "libcudart-stand-in.so", *cuda.link)
        env = {"LD_PRELOAD": runtime, "LD_LIBRARY_PATH": cuda.folder}
    elif not Path("/proc/driver/nvidia/version").exists():
        pytest.skip("needs a GPU")

    def record_one(allocator, ending, mode):
        (heapledger.folder / "main.py").write_text(SCRIPT)
        result = heapledger.run(PYTHON, "main.py", ending, options=[f"--mode={mode}"],
                                env=env | {"PYTORCH_CUDA_ALLOC_CONF": allocator})
        assert result.status == 0, result.err
        [process] = heapledger.processes(options=["--heap=torch-cuda"])
        assert findings_of([process]) == []
        return process, *map(int, result.out.split())
    return record_one


def made_by(process, function):
    return [site for site in process["sites"]
            if function in [frame["function"] for frame in site["frames"]]]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_heaps_agree_with_pytorch(record, allocator):
    process, allocated, reserved = record(allocator, "stop", "sample")
    tensors = heap_of(process, "torch-cuda")
    assert (tensors["outstanding"]["bytes"], tensors["within"]) == (allocated, "cuda")
    # What the driver's own pool holds in reserve shows in no call.
    assert heap_of(process, "cuda")["outstanding"]["bytes"] >= (
        allocated if "Async" in allocator else reserved)
    assert total(made_by(process, "step"))[1] == 220
    assert {site["scope"] for site in process["sites"]} == {"PyTorch"}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_only_forgotten_tensors_are_lost(record, allocator):
    process, _, _ = record(allocator, "exit", "track")
    # Python's free lists may still point to the last few.
    assert total(made_by(process, "forget_a_reference"), "indirectly_lost")[0] >= 16 * 4 * MIB
    assert heap_of(process, "torch-cuda")["outstanding"]["blocks"] == 20
    for fate in ("definitely_lost", "indirectly_lost"):
        assert heap_of(process, "cuda")[fate]["bytes"] == 0


def test_out_of_memory_names_the_line_that_holds_it(record, heapledger):
    record(ALLOCATORS[0], "fail", "sample")
    said = text_of(heapledger)
    assert said.startswith("heapledger: Out of memory: a request for 1.00 TiB failed in the torch")
    assert said.index("in 220 blocks then") < said.index("> step main.py:6")
