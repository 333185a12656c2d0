"""What recording costs on nine real programs, beside the peers."""
import re
import statistics
from pathlib import Path
from typing import Iterator

from measure import (HEAPLEDGER, ROOT, RUNTIMES, Collector, Command, Run, Settings, interleave,
                     is_available, print_table, ratios, require, run, with_spread)

FOLDER = ROOT / "bench/workloads"
WORKLOADS = {
    "python": Command(["/usr/bin/python3", "objects.py"],
                      {"PYTHONMALLOC": "malloc", "HEAPLEDGER_PYTHON": "off"}, FOLDER),
    "sqlite": Command(["sqlite3", ":memory:", ".read orders.sql"], {}, FOLDER),
    "jq": Command(["jq", "-n", "-f", "groups.jq"], {}, FOLDER),
    "clang": Command(["clang++", "-std=c++17", "-O2", "-c", "templates.cpp", "-o", "/dev/null"], {},
                     FOLDER),
    "perl": Command(["perl", "hashes.pl"], {}, FOLDER),
    "onnxruntime": Command([f"{RUNTIMES}/bin/onnxruntime-1.24.2", "200000"]),
    "nvrtc": Command([f"{RUNTIMES}/bin/nvrtc", "40"]),
    "openvino": Command([f"{RUNTIMES}/bin/openvino-2025.4.1", "60", "compile"]),
    "pytorch": Command([f"{RUNTIMES}/python-ml/bin/python", "train.py", "500"],
                       {"HEAPLEDGER_PYTHON": "off"}, FOLDER),
}
MODES = ("sample", "track", "full")


def chosen(settings: Settings) -> Iterator[tuple[str, Command]]:
    for name in settings.workloads or WORKLOADS:
        if is_available(WORKLOADS[name], name):
            yield name, WORKLOADS[name]


def peers(workload: Command, settings: Settings) -> dict[str, Command]:
    def sanitized(options: str) -> Command:
        return workload.under_peer(preload="liblsan.so.0",
                                   LSAN_OPTIONS=f"exitcode=0:symbolize=0:{options}")

    known = {
        "heaptrack": workload.under_peer("heaptrack", "-o", settings.scratch / "heaptrack"),
        "lsan": sanitized(""),
        "lsan-whole": sanitized("fast_unwind_on_malloc=0:malloc_context_size=128"),
        "jemalloc": workload.under_peer(preload="libjemalloc.so.2", MALLOC_CONF="prof:true"),
        "valgrind": workload.under("valgrind", "--num-callers=128"),
    }
    return {name: known[name] for name in settings.peers}


class Table:
    """Ratios by workload and column. A column in which a run failed has no mean."""

    def __init__(self, *heading: str) -> None:
        self.heading = heading
        self.rows: list[list[str]] = []
        self.medians: dict[str, list[float]] = {}

    def add(self, labels: list[str], columns: dict[str, list[float]], digits: int = 2) -> None:
        for column, values in columns.items():
            medians = self.medians.setdefault(column, [])
            medians.extend([statistics.median(values)] if values else [])
        self.rows.append([*labels, *(with_spread(values, digits) if values else "fails"
                                     for values in columns.values())])

    def print(self, digits: int = 2) -> None:
        means = [f"{statistics.geometric_mean(values):.{digits}f}"
                 if len(values) == len(self.rows) else "" for values in self.medians.values()]
        print_table([*self.heading, *self.medians], [*self.rows, ["geometric mean", "", *means]])


def wall_time(settings: Settings) -> None:
    ours, theirs = Table("Time over native", "Native"), Table("Peers' time over native", "Native")
    memory = Table("Peak memory over native", "Native")
    with Collector(settings.scratch) as collector:
        for name, workload in chosen(settings):
            expected = run(workload).output  # Also warms the page cache.

            def did_its_job(results: list[Run]) -> bool:
                return all(result.status == 0 and expected in result.output for result in results)

            own = {mode: collector.records(workload, mode) for mode in MODES}
            own["track, own allocator"] = own["track"].under(HEAPLEDGER_ALLOCATOR="program")
            own["run, track"] = workload.under(HEAPLEDGER, "run", "--mode=track", "-o",
                                               settings.scratch / "run", "--")
            runs = interleave({"native": workload} | own | peers(workload, settings),
                              settings.rounds, collector.wait_until_idle)
            native = runs["native"]
            for variant in ("native", *own):
                require(did_its_job(runs[variant]), f"{name} gave the wrong output under {variant}")
            labels = [name, f"{statistics.median(result.seconds for result in native):.2f} s"]
            ours.add(labels, {variant: ratios(runs[variant], native) for variant in own})
            theirs.add(labels, {peer: ratios(runs[peer], native) if did_its_job(runs[peer]) else []
                                for peer in settings.peers})
            memory.add([name, f"{native[0].peak_bytes >> 20} MiB"],
                       {mode: [one.peak_bytes / other.peak_bytes
                               for one, other in zip(runs[mode], native)] for mode in MODES})
    for table in (ours, theirs, memory):
        if table.medians:
            table.print()


def count_instructions(command: Command, scratch: Path) -> int:
    """The timer thread works by the clock, which Cachegrind stretches, so it is left out."""
    counts = scratch / "cachegrind"
    result = run(command.under("valgrind", "--tool=cachegrind", "--cache-sim=no",
                               f"--cachegrind-out-file={counts}", HEAPLEDGER_TIMER_THREAD="off",
                               PYTHONHASHSEED=0, PERL_HASH_SEED=0))
    summary = re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)
    require(result.status == 0 and summary is not None, f"Cachegrind failed on {command.words[0]}")
    return int(summary[1]) if summary else 0


def instructions(settings: Settings) -> None:
    table = Table("Instructions over native", "Native")
    with Collector(settings.scratch) as collector:
        for name, workload in chosen(settings):
            if name == "pytorch":  # Its threads spin while they wait, so its count says nothing.
                continue
            native = count_instructions(workload, settings.scratch)
            sampled = count_instructions(collector.records(workload, "sample"), settings.scratch)
            table.add([name, f"{native / 1e9:.1f} G"], {"sample": [sampled / native]}, digits=3)
    table.print(digits=3)
