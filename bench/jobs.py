"""Whole jobs: the leak scan, pinpointing an overrun, and TensorFlow's many stacks."""
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

from measure import (HEAPLEDGER, ROOT, RUNTIMES, Command, interleave, print_table, ratios, require,
                     with_spread)


def first_process(ledger: Path) -> Any:
    report = subprocess.check_output([HEAPLEDGER, "report", "--format", "json", ledger])
    return json.loads(report)["processes"][0]


def is_available(program: Command, job: str) -> bool:
    if not program.is_installed():
        print(f"{job} is skipped: {program.words[0]} is not installed")
    return program.is_installed()


def scan(scratch: Path, rounds: int) -> None:
    """The scan's time is what turning it on adds to a run, on a heap whose pointers are random."""
    rows = []
    for blocks in (1_000_000, 10_000_000):
        program = Command([str(ROOT / "build/bench/many_blocks"), str(blocks)])
        runs = interleave({
            setting: program.under(HEAPLEDGER, "run", "--quiet", "--mode=track",
                                   f"--leak-scan={setting}", "-o", scratch / setting, "--")
            for setting in ("on", "off")}, rounds)
        totals = first_process(scratch / "on")["totals"]
        lost = totals["definitely_lost"]["blocks"] + totals["indirectly_lost"]["blocks"]
        require(lost == blocks // 2, f"the scan found {lost} of {blocks // 2} lost blocks")
        added = [on.seconds - off.seconds for on, off in zip(runs["on"], runs["off"])]
        rows.append([f"{blocks:,}", with_spread(added),
                     f"{statistics.median(added) / blocks * 1e9:.0f}"])
    print_table(["Blocks", "Scan, s", "ns a block"], rows)


def pinpoint(scratch: Path, rounds: int) -> None:
    program = Command([f"{RUNTIMES}/bin/onnxruntime-1.24.2", "1", "overrun"])
    if not is_available(program, "pinpoint"):
        return
    ledger = scratch / "pinpoint"
    runs = interleave({
        "pinpoint": program.under(HEAPLEDGER, "run", "--pinpoint", "-o", ledger, "--"),
        "valgrind": program.under("valgrind", "--error-exitcode=99")}, rounds)
    finding = first_process(ledger)["findings"][0]
    require(finding["size"] == 64 and "Relu" in json.dumps(finding["accessed"]),
            "--pinpoint did not name the kernel")
    require(all(result.status != 0 for result in runs["valgrind"]), "Valgrind found nothing")
    print_table(["run --pinpoint, s", "Valgrind, s", "Times faster"], [[
        *(with_spread([result.seconds for result in results]) for results in runs.values()),
        with_spread(ratios(runs["valgrind"], runs["pinpoint"]), 1)]])


def tensorflow(scratch: Path, rounds: int) -> None:
    program = Command([f"{RUNTIMES}/bin/tensorflow-2.19.1", "10"])
    if not is_available(program, "tensorflow"):
        return
    ledger = scratch / "tensorflow"
    record_and_print = 'heaptrack -o "$0" "$@" && heaptrack_print "$0".* >/dev/null'
    runs = interleave({
        "native": program,
        "heapledger run": program.under(HEAPLEDGER, "run", "-o", ledger, "--"),
        "heaptrack and heaptrack_print": program.under("sh", "-c", record_and_print,
                                                       scratch / "heaptrack-tensorflow")}, rounds)
    require(all(result.status == 0 and runs["native"][0].output in result.output
                for results in runs.values() for result in results), "TensorFlow did not run")
    peer = runs["heaptrack and heaptrack_print"]
    print_table(["TensorFlow", "Time, s", "Over heaptrack", "Largest process, MiB"], [
        [name, with_spread([result.seconds for result in results]),
         with_spread(ratios(results, peer)),
         str(max(result.peak_bytes for result in results) >> 20)]
        for name, results in runs.items()])
