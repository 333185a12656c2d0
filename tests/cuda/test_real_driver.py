"""NVIDIA's own driver and runtimes, which load and answer look-ups without a GPU."""
import re

import pytest

from harness import ROOT, RUNTIMES, execute
from stand_in import PROGRAMS, TOOLKIT

HOOKED = sorted({name for source in (ROOT / "interposer/hooks/cuda").glob("*.cpp")
                 for name in re.findall(r'\{"(cu[A-Z]\w+)", watch_', source.read_text())})
OURS = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int is_ours(void *function) {
  Dl_info found;
  return dladdr(function, &found) && strstr(found.dli_fname, "libheapledger");
}
"""
# For each name: whether dlsym finds a hook, and the oldest version from which the driver's own
# look-up always does. Then what a call without a device returns.
LOOK_UPS = OURS + r"""
int main(int argc, char **argv) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function;
  int (*look_up)(const char *, void **, int, long, int *) = dlsym(driver, "cuGetProcAddress_v2");
  look_up("cuGetProcAddress", (void **)&look_up, 12000, 0, 0);
  for (char **name = argv + 1; *name; name++) {
    int (*call)(long, long, long, long, long, long) = dlsym(driver, *name);
    if (!call) continue;
    int answers = 0, hooks = 0;
    for (int version = 11000; version <= 13020; version += 10) {
      for (int flags = 0; flags < 3; flags++) {
        if (look_up(strtok(strdupa(*name), "_"), &function, version, flags, 0)) continue;
        if (function) answers++, hooks += is_ours(function);
      }
    }
    static char empty_copy[256];
    const long first = strstr(*name, "cuMemcpy") ? (long)empty_copy : 0;
    printf("%s %d %d %d %d\n", *name, is_ours(call), answers, hooks,
           strstr(*name, "ProcAddress") ? 0 : call(first, 0, 0, 0, 0, 0));
  }
}
"""
# The runtime keeps what it has looked up in its variables.
RUNTIME = OURS + r"""
#include <link.h>
int cudaMalloc(void **, size_t);
int count_hooks(struct dl_phdr_info *object, size_t size, void *driver) {
  if (*object->dlpi_name && !strstr(object->dlpi_name, "libcudart")) return 0;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
       part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
    void **words = (void **)(object->dlpi_addr + part->p_vaddr & -8);
    for (size_t i = 0; i < part->p_memsz / 8; i++) {
      if (words[i] == dlsym(driver, "cuMemAlloc_v2")) printf("allocate:%d ", is_ours(words[i]));
      if (words[i] == dlsym(driver, "cuMemFree_v2")) printf("free:%d ", is_ours(words[i]));
    }
  }
  return 0;
}
int main(void) {
  void *block;
  printf("%d ", cudaMalloc(&block, 1));
  dl_iterate_phdr(count_hooks, dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}
"""


@pytest.fixture(params=["12.9.1", "13.2.0"])
def with_driver(request):
    folder = RUNTIMES / f"cuda-driver-{request.param}/cuda-compat"
    if not folder.exists():
        pytest.skip(f"needs {folder}, from tests/runtimes/setup")
    return {"LD_LIBRARY_PATH": folder}


def test_the_stand_in_has_a_version_of_every_function_that_reads_arguments():
    declared = set(re.findall(r"X\((cu\w+),", (PROGRAMS / "driver.h").read_text()))
    assert {name.split("_")[0] for name in HOOKED} - declared == {"cuGraphAddMemAllocNode",
                                                                  "cuGraphAddNode"}


def test_every_look_up_leads_to_a_hook(heapledger, build, with_driver):
    program = build(LOOK_UPS, "-w", "-ldl")
    native = execute([program, *HOOKED], env=with_driver)
    watched = heapledger.run(program, *HOOKED, env=with_driver)
    assert (native.status, watched.status) == (0, 0)
    rows = [line.split() for line in watched.out.splitlines()]
    assert len(rows) >= len(HOOKED) - 2  # The default pools of a location came with 13.0.
    for (name, by_name, answers, hooks, result), before in zip(rows, native.out.splitlines()):
        assert by_name == "1" and hooks == answers != "0", name
        assert before.split() == [name, "0", answers, "0", result]
    assert heapledger.json("report", heapledger.ledger)["complete"]


@pytest.mark.parametrize("runtime", [
    TOOLKIT / "lib64/libcudart_static.a", TOOLKIT / "lib64/libcudart.so",
    RUNTIMES / "cuda-runtime-12/lib/libcudart_static.a",
    RUNTIMES / "cuda-runtime-11.8/lib/libcudart.so.11.0",
    RUNTIMES / "cuda-runtime-11.2/lib/libcudart.so.11.0"],
    ids=["static", "shared", "static 12", "shared 11.8", "shared 11.2"])
def test_the_runtime_is_given_the_hooks(heapledger, build, with_driver, runtime):
    if not runtime.exists():
        pytest.skip(f"needs {runtime}, from the toolkit or tests/runtimes/setup --cuda")
    program = build(RUNTIME, runtime, f"-Wl,-rpath,{runtime.parent}", "-ldl", "-lrt", "-pthread",
                    "-lstdc++")
    native = execute([program], env=with_driver).out.split()
    if native[0] == "35":
        pytest.skip("this runtime needs a newer driver")
    watched = heapledger.run(program, env=with_driver).out.split()
    assert watched[0] == native[0] and set(watched[1:]) == {"allocate:1", "free:1"}
    assert heapledger.json("report", heapledger.ledger)["complete"]
