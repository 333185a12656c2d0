"""What recording costs on seven real programs, beside heaptrack."""
import contextlib
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

from measure import (HEAPLEDGER, LIBRARY, ROOT, RUNTIMES, Command, interleave, print_table, ratios,
                     require, run, with_spread)

FOLDER = ROOT / "bench/workloads"
WORKLOADS = {
    "python": Command(["/usr/bin/python3", "objects.py"], {"PYTHONMALLOC": "malloc"}, FOLDER),
    "sqlite": Command(["sqlite3", ":memory:", ".read orders.sql"], {}, FOLDER),
    "jq": Command(["jq", "-n", "-f", "groups.jq"], {}, FOLDER),
    "clang": Command(["clang++", "-std=c++17", "-O2", "-c", "templates.cpp", "-o", "/dev/null"], {},
                     FOLDER),
    "perl": Command(["perl", "hashes.pl"], {}, FOLDER),
    "onnxruntime": Command([f"{RUNTIMES}/bin/onnxruntime-1.24.2", "200000"]),
    "nvrtc": Command([f"{RUNTIMES}/bin/nvrtc", "40"]),
}


@contextlib.contextmanager
def collector(scratch: Path) -> Iterator[str]:
    socket = scratch / "collector.sock"
    words = [str(HEAPLEDGER), "collect", "--listen", f"unix:{socket}", "--dir", f"{scratch}/runs"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as daemon:
        try:
            while not socket.exists():
                require(daemon.poll() is None, "the collector did not start")
                time.sleep(0.01)
            yield f"unix:{socket}"
        finally:
            daemon.terminate()


def variants(workload: Command, address: str, scratch: Path) -> dict[str, Command]:
    def streaming(mode: str) -> Command:
        return workload.under(LD_PRELOAD=LIBRARY, HEAPLEDGER_COLLECTOR=address,
                              HEAPLEDGER_MODE=mode)

    return {
        "native": workload,
        "track": streaming("track"),
        "full": streaming("full"),
        "run, track": workload.under(HEAPLEDGER, "run", "--mode=track", "-o", scratch / "run",
                                     "--"),
        "heaptrack": workload.under("heaptrack", "-o", scratch / "heaptrack"),
    }


def measure(scratch: Path, rounds: int, only: list[str]) -> None:
    rows = []
    medians: dict[str, list[float]] = {}
    with collector(scratch) as address:
        for name, workload in WORKLOADS.items():
            if only and name not in only:
                continue
            if not workload.is_installed():
                print(f"{name} is skipped: {workload.words[0]} is not installed")
                continue
            expected = run(workload).output  # Also warms the page cache.
            runs = interleave(variants(workload, address, scratch), rounds)
            for variant, results in runs.items():
                require(all(result.status == 0 and expected in result.output for result in results),
                        f"{name} gave the wrong output under {variant}")
            native = runs.pop("native")
            columns = {variant: ratios(results, native) for variant, results in runs.items()}
            columns["memory, track"] = [ours.peak_bytes / theirs.peak_bytes
                                        for ours, theirs in zip(runs["track"], native)]
            for column, values in columns.items():
                medians.setdefault(column, []).append(statistics.median(values))
            seconds = statistics.median(result.seconds for result in native)
            rows.append([name, f"{seconds:.2f} s", *map(with_spread, columns.values())])
    rows.append(["geometric mean", "",
                 *(f"{statistics.geometric_mean(values):.2f}" for values in medians.values())])
    print_table(["Workload", "Native", *medians], rows)
