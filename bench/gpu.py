"""A training step of PyTorch on a GPU; without one on the stand-ins, whose kernels take no time."""
import subprocess
from pathlib import Path

from measure import (LIBRARY, ROOT, RUNTIMES, Collector, Command, Settings, interleave,
                     is_available, print_table, require, with_spread)


def build_stand_ins(folder: Path) -> Path:
    """Returns the runtime, which is to be preloaded."""
    for source, soname in (("driver.c", "libcuda.so.1"), ("nvml.c", "libnvidia-ml.so.1"),
                           ("runtime.c", "libcudart-stand-in.so")):
        driver = [folder / "libcuda.so.1"] if source == "runtime.c" else []
        subprocess.check_call(["cc", "-O1", "-w", "-D_GNU_SOURCE", "-shared", "-fPIC",
                               f"-Wl,-Bsymbolic,-soname,{soname}", "-o", folder / soname,
                               ROOT / "tests/cuda/programs" / source, *driver])
    return folder / soname


def training_step(settings: Settings) -> None:
    program = Command([f"{RUNTIMES}/python-cuda/bin/python", "gpu_steps.py"], {},
                      ROOT / "bench/workloads")
    if not is_available(program, "gpu"):
        return
    has_gpu = Path("/proc/driver/nvidia/version").exists()
    runtime = "" if has_gpu else build_stand_ins(settings.scratch)
    if not has_gpu:
        program = program.under(LD_PRELOAD=runtime, LD_LIBRARY_PATH=settings.scratch)
    with Collector(settings.scratch) as collector:
        sampled = collector.records(program, "sample").under(LD_PRELOAD=f"{LIBRARY} {runtime}")
        runs = interleave({"native": program, "sample": sampled}, settings.rounds,
                          collector.wait_until_idle)
    require(all(run.status == 0 for results in runs.values() for run in results), "a step failed")
    native, ours = ([float(run.output.split()[0]) for run in results] for results in runs.values())
    tensors = int(runs["native"][0].output.split()[1]) / 1100
    print_table(["On", "Tensors a step", "Native, ms", "sample over native", "µs more a tensor"], [[
        "a GPU" if has_gpu else "the stand-ins", f"{tensors:.0f}",
        with_spread([1e3 * seconds for seconds in native]),
        with_spread([after / before for before, after in zip(native, ours)]),
        with_spread([1e6 * (after - before) / tensors for before, after in zip(native, ours)])]])
