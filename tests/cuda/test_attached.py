"""Device memory of a process that was running before heapledger came."""
import pytest

from attaching import serve, wait_until_left
from harness import RUNTIMES, findings_of
from stand_in import MIB, TOOLKIT, heap_of, held

# Like the runtime, it has looked the driver's functions up at its start.
SERVER = r"""
CUresult (*allocate)(CUdeviceptr *, size_t), (*release)(CUdeviceptr);
CUdeviceptr blocks[1000];
int made, freed;
STEP(make, OK(allocate(&blocks[made++], MIB)); usleep(2000))
STEP(drop, OK(release(blocks[freed++])))
int main(void) {
  OK(cuInit(0));
  use_device(0);
  OK(cuGetProcAddress_v2("cuMemAlloc", (void **)&allocate, 12000, 0, NULL));
  OK(cuGetProcAddress_v2("cuMemFree", (void **)&release, 12000, 0, NULL));
  char verb[16];
  for (int count; scanf("%15s %d", verb, &count) == 2; puts("ok"), fflush(stdout)) {
    while (count--) {
      if (strchr(verb, '-')) drop();
      if (strchr(verb, '+')) make();
    }
  }
}
"""
TORCH_SERVER = """
import sys, torch
history = [torch.empty(1 << 20, device="cuda")]
for line in sys.stdin:
    if line.startswith("step"):
        history[:1] = [torch.empty(1 << 18, device="cuda") for _ in range(5)]
    print("ok", flush=True)
"""
# Answers "ok" if the runtime's variables lead to the hook exactly when the count is 2.
RUNTIME_SERVER = r"""
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int cudaMalloc(void **, size_t), found;
int look(struct dl_phdr_info *object, size_t size, void *function) {
  for (int i = 0; strstr(object->dlpi_name, "libcudart") && i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *part = object->dlpi_phdr + i;
    void **words = (void **)(object->dlpi_addr + part->p_vaddr & -8);
    for (size_t k = 0; part->p_type == PT_LOAD && part->p_flags & PF_W && k < part->p_memsz / 8;
         k++)
      found |= words[k] == function;
  }
  return 0;
}
int main(void) {
  void *block, *driver = dlopen("libcuda.so.1", RTLD_NOW);
  cudaMalloc(&block, 1);
  for (int count; scanf("%*s %d", &count) == 1; fflush(stdout)) {
    free(strdup("A program without threads is left in its next call of these."));
    void *function = dlsym(driver, "cuMemAlloc_v2");
    Dl_info info;
    dladdr(function, &info);
    found = 0;
    dl_iterate_phdr(look, function);
    puts(found && (count == 2) == !!strstr(info.dli_fname, "libheapledger") ? "ok" : "wrong");
  }
}
"""


@pytest.mark.parametrize("step, grows", [("+", True), ("-+", False)])
def test_blocks_of_the_driver(attach, cuda, start, tmp_path, step, grows):
    server = serve(start, cuda.build(SERVER, tmp_path / "main"))
    server.do("+", 400)
    recording = attach(server.pid)
    server.do(step, 400)
    process = recording.stop()
    assert held([process], "make") == [400 * MIB, 400] and findings_of([process]) == []
    assert ("Memory grows" in recording.text) == grows, recording.text


def test_tensors(attach, cuda, start, tmp_path):
    python = RUNTIMES / "python-cuda/bin/python"
    if not python.exists():
        pytest.skip(f"needs {python}, from tests/runtimes/setup --cuda")
    (tmp_path / "main.py").write_text(TORCH_SERVER)
    server = serve(start, python, "main.py", env={
        "LD_PRELOAD": cuda.library("runtime.c", "libcudart-stand-in.so", *cuda.link),
        "LD_LIBRARY_PATH": cuda.folder})
    recording = attach(server.pid)
    server.do("step")
    process = recording.stop()
    assert heap_of(process, "torch-cuda")["outstanding"] == {"bytes": 5 * MIB, "blocks": 5}
    server.stop()


def test_the_real_runtime_is_given_the_hooks_and_gets_its_pointers_back(attach, build, start):
    runtime, driver = TOOLKIT / "lib64/libcudart.so", RUNTIMES / "cuda-driver-13.2.0/cuda-compat"
    if not runtime.exists() or not driver.exists():
        pytest.skip(f"needs {runtime} and {driver}")
    server = serve(start, build(RUNTIME_SERVER, "-w", "-fno-builtin", runtime,
                                f"-Wl,-rpath,{runtime.parent}", "-ldl"),
                   env={"LD_LIBRARY_PATH": driver})
    recording = attach(server.pid)
    server.do("look", 2)
    recording.stop()
    wait_until_left(server.pid)
    server.do("look", 1)
