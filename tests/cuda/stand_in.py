"""Builds the stand-ins for NVIDIA's libraries, and programs that use them."""
import os
from pathlib import Path

import pytest

from harness import RUNTIMES, compile_text, output_of, sites_in, total

PROGRAMS = Path(__file__).parent / "programs"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
NVML_HEADERS = RUNTIMES / "python-cuda/targets/x86_64-linux/include"
MIB = 1 << 20

# Each STEP is a function of its own, by which a test finds its sites.
PRELUDE = r"""
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include "driver.h"
#define MIB (1UL << 20)
#define OK(call) assert((call) == 0)
#define STEP(name, ...) void name(void) { CUdeviceptr p; void *h; __VA_ARGS__; }
void use_device(int device) {
  CUcontext context;
  OK(cuDevicePrimaryCtxRetain(&context, device));
  OK(cuCtxSetCurrent(context));
}
CUmemAllocationProp physical_on(int device) {
  return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}
"""


class StandIn:
    """libcuda.so.1 and libnvidia-ml.so.1 in a folder."""

    def __init__(self, folder, with_toolkit):
        self.folder = folder
        self.flags = [f"-I{PROGRAMS}"]
        if with_toolkit:
            if not (TOOLKIT / "include/cuda.h").exists():
                pytest.skip(f"needs the CUDA toolkit in {TOOLKIT}")
            self.flags += ["-DTOOLKIT", f"-isystem{TOOLKIT}/include"]
        self.library("driver.c", "libcuda.so.1", *self.flags)
        has_header = with_toolkit and (NVML_HEADERS / "nvml.h").exists()
        self.library("nvml.c", "libnvidia-ml.so.1",
                     *["-DTOOLKIT", f"-I{NVML_HEADERS}"] * has_header)
        self.driver = folder / "libcuda.so.1"
        self.link = [self.driver, f"-Wl,-rpath,{folder}"]

    def library(self, source, soname, *flags):
        output_of(["cc", "-O1", "-fno-optimize-sibling-calls", "-fno-ipa-icf", "-w", "-s",
                   "-D_GNU_SOURCE", "-shared", "-fPIC", f"-Wl,-Bsymbolic,-soname,{soname}",
                   PROGRAMS / source, "-o", self.folder / soname, *flags])
        return self.folder / soname

    def build(self, source, output, *flags, linked=True):
        return compile_text(PRELUDE + source if linked else source, output,
                            [*self.flags, "-w", "-pthread", *flags, *self.link * linked, "-ldl"])

    def record(self, heapledger, source, *arguments, options=(), status=0, **more):
        """Returns the processes of the report, with all sites."""
        program = self.build(source, heapledger.folder / "main")
        result = heapledger.run(program, *arguments, options=options, **more)
        assert result.status == status, result.err
        return heapledger.processes(options=["--all-sites"])

    def with_nvml(self, heapledger):
        return {"LD_LIBRARY_PATH": self.folder, "STAND_IN_USAGE": heapledger.folder / "usage"}


def held(processes, function, heap="cuda", key="outstanding", device=0):
    return total([site for site in sites_in(processes, function, heap)
                  if site.get("device") == device], key)


def heap_of(process, name, device=0):
    [heap] = [heap for heap in process["heaps"] if (heap["name"], heap["device"]) == (name, device)]
    return heap


def text_of(heapledger, *options):
    """The report as one line."""
    return " ".join(heapledger("report", *options, heapledger.ledger).out.split())
