"""Whole jobs: starting, scanning, pinpointing, many stacks and long runs."""
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

from measure import (HEAPLEDGER, ROOT, RUNTIMES, Collector, Command, Settings, interleave,
                     is_available, print_table, ratios, require, run, with_spread)
from overhead import MODES


def first_process(ledger: Path) -> Any:
    report = subprocess.check_output([HEAPLEDGER, "report", "--format", "json", ledger])
    return json.loads(report)["processes"][0]


def scan(settings: Settings) -> None:
    """The scan's time is what turning it on adds to a run, on a heap whose pointers are random."""
    rows = []
    for blocks in (1_000_000, 10_000_000):
        program = Command([str(ROOT / "build/bench/many_blocks"), str(blocks)])
        runs = interleave({
            setting: program.under(HEAPLEDGER, "run", "--quiet", "--mode=track",
                                   f"--leak-scan={setting}", "-o", settings.scratch / setting, "--")
            for setting in ("on", "off")}, settings.rounds)
        totals = first_process(settings.scratch / "on")["totals"]
        lost = totals["definitely_lost"]["blocks"] + totals["indirectly_lost"]["blocks"]
        require(lost == blocks // 2, f"the scan found {lost} of {blocks // 2} lost blocks")
        added = [on.seconds - off.seconds for on, off in zip(runs["on"], runs["off"])]
        rows.append([f"{blocks:,}", with_spread(added),
                     f"{statistics.median(added) / blocks * 1e9:.0f}"])
    print_table(["Blocks", "Scan, s", "ns a block"], rows)


def pinpoint(settings: Settings) -> None:
    program = Command([f"{RUNTIMES}/bin/onnxruntime-1.24.2", "1", "overrun"])
    if not is_available(program, "pinpoint"):
        return
    ledger = settings.scratch / "pinpoint"
    runs = interleave({
        "pinpoint": program.under(HEAPLEDGER, "run", "--pinpoint", "-o", ledger, "--"),
        "valgrind": program.under("valgrind", "--error-exitcode=99")}, settings.rounds)
    finding = first_process(ledger)["findings"][0]
    require(finding["size"] == 64 and "Relu" in json.dumps(finding["accessed"]),
            "--pinpoint did not name the kernel")
    require(all(result.status != 0 for result in runs["valgrind"]), "Valgrind found nothing")
    print_table(["run --pinpoint, s", "Valgrind, s", "Times faster"], [[
        *(with_spread([result.seconds for result in results]) for results in runs.values()),
        with_spread(ratios(runs["valgrind"], runs["pinpoint"]), 1)]])


def tensorflow(settings: Settings) -> None:
    program = Command([f"{RUNTIMES}/bin/tensorflow-2.19.1", "10"])
    if not is_available(program, "tensorflow"):
        return
    ledger = settings.scratch / "tensorflow"
    record_and_print = 'heaptrack -o "$0" "$@" && heaptrack_print "$0".* >/dev/null'
    with Collector(settings.scratch) as collector:
        runs = interleave({
            "native": program,
            "track, until the program ends": collector.records(program, "track"),
            "heapledger run": program.under(HEAPLEDGER, "run", "-o", ledger, "--"),
            "heaptrack and heaptrack_print": program.under_peer("sh", "-c", record_and_print,
                                                                settings.scratch / "peer"),
        }, settings.rounds, collector.wait_until_idle)
    require(all(result.status == 0 and runs["native"][0].output in result.output
                for results in runs.values() for result in results), "TensorFlow did not run")
    peer = runs["heaptrack and heaptrack_print"]
    print_table(["TensorFlow", "Time, s", "Over native", "Over heaptrack", "Most memory, MiB"], [
        [name, with_spread([result.seconds for result in results]),
         with_spread(ratios(results, runs["native"])), with_spread(ratios(results, peer)),
         str(max(result.peak_bytes for result in results) >> 20)]
        for name, results in runs.items()])


def python(settings: Settings) -> None:
    """With frames and objects. Only our time includes the report."""
    rows = []
    for arguments in (["objects.py"], ["train.py", "500"]):
        interpreter, folder = f"{RUNTIMES}/python-ml/bin/python", ROOT / "bench/workloads"
        program = Command([interpreter, *arguments], {}, folder)
        if not is_available(program, "python"):
            return
        expected = run(program).output  # Also compiles what it imports.
        with Collector(settings.scratch) as collector:
            runs = interleave({
                "native": program,
                **{mode: collector.records(program, mode) for mode in MODES},
                "run": program.under(HEAPLEDGER, "run", "--mode=track", "-o",
                                     settings.scratch / "python", "--"),
                "heaptrack": program.under("heaptrack", "-o", settings.scratch / "heaptrack"),
                "memray": Command(arguments, {}, folder).under(
                    interpreter, "-m", "memray", "run", "--native", "--trace-python-allocators",
                    "--force", "-o", settings.scratch / "memray"),
            }, settings.rounds, collector.wait_until_idle)
        require(all(result.status == 0 and expected in result.output
                    for results in runs.values() for result in results), f"{arguments[0]} failed")
        native = runs.pop("native")
        rows.append([" ".join(arguments), with_spread([result.seconds for result in native]),
                     *(with_spread(ratios(results, native)) for results in runs.values()),
                     with_spread(ratios(runs["run"], runs["memray"]))])
    print_table(["Time over native", "Native, s", *MODES, "run, track", "heaptrack", "memray",
                 "run over memray"], rows)


def start(settings: Settings) -> None:
    program = Command(["/bin/true"])
    runs = interleave({
        "heapledger run": program.under(HEAPLEDGER, "run", "-o", settings.scratch / "true", "--"),
        "heaptrack": program.under("heaptrack", "-o", settings.scratch / "peer"),
    }, 10 * settings.rounds)
    require(all(result.status == 0 for results in runs.values() for result in results),
            "/bin/true failed")
    print_table(["heapledger run -- /bin/true, ms", "heaptrack /bin/true, ms", "Ratio"], [[
        *(with_spread([1000 * result.seconds for result in results], 1)
          for results in runs.values()),
        with_spread(ratios(*runs.values()))]])


def length(settings: Settings) -> None:
    rows, figures = [], []
    for iterations in (200_000, 2_000_000):
        program = Command([f"{RUNTIMES}/bin/onnxruntime-1.24.2", str(iterations)])
        if not is_available(program, "length"):
            return
        ledger = settings.scratch / "length"
        result = run(program.under(HEAPLEDGER, "run", "--mode=track", "-o", ledger, "--"))
        require(result.status == 0, "ONNX Runtime did not run")
        figures.append([ledger.stat().st_size, first_process(ledger)["memory"]["tool_bytes"]])
        rows.append([f"{iterations:,}", *(f"{figure >> 10:,}" for figure in figures[-1])])
    rows.append(["ratio", *(f"{long / short:.2f}" for short, long in zip(*figures))])
    print_table(["ONNX Runtime, iterations", "Ledger, KiB", "Interposer's memory, KiB"], rows)


def sites(settings: Settings) -> None:
    rows = []
    for count in (100_000, 1_000_000):
        ledgers = [str(settings.scratch / f"sites-{size}") for size in (16, 32)]
        for ledger, size in zip(ledgers, (16, 32)):
            program = Command([str(ROOT / "build/bench/many_sites"), str(count), str(size)])
            run(program.under(HEAPLEDGER, "run", "--quiet", "--mode=track", "-o", ledger, "--"))
        runs = interleave({"report": Command([str(HEAPLEDGER), "report", ledgers[0]]),
                           "diff": Command([str(HEAPLEDGER), "diff", *ledgers])}, settings.rounds)
        for name, results in runs.items():
            require(all(result.status == 0 and "app" in result.output for result in results),
                    f"{name} failed")
            seconds = [result.seconds for result in results]
            peak = max(result.peak_bytes for result in results)
            rows.append([name, f"{count:,}", with_spread(seconds), str(peak >> 20),
                         f"{statistics.median(seconds) / count * 1e6:.1f}", str(peak // count)])
    print_table(["Command", "Sites", "Time, s", "Memory, MiB", "µs a site", "Bytes a site"],
                sorted(rows, key=lambda row: row[0], reverse=True))
