"""Seeded random sequences: every planted fault is found with its block, and nothing else is."""
from collections import Counter

import pytest

from harness import findings_of, sites_in, total

SETTINGS = [("full", "mimalloc"), ("track", "mimalloc"), ("full", "program"), ("track", "program")]


def record(heapledger, seed, faults, options):
    program = heapledger.command.parents[1] / "tests/planted_faults"
    result = heapledger.run(program, seed, faults, options=options)
    assert result.status == 0, result.err
    return Counter(result.out.splitlines()), heapledger.processes()


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("mode, allocator", SETTINGS)
def test_every_fault_is_found(heapledger, mode, allocator, seed):
    planted, processes = record(heapledger, seed, mode,
                                [f"--mode={mode}", f"--allocator={allocator}"])
    findings = findings_of(processes)
    found = Counter(f"{finding['kind']} {finding['size']} {finding['offset'] or 0}"
                    for finding in findings for _ in range(finding["count"]))
    assert sum(planted.values()) > 200
    assert (planted - found, found - planted) == (Counter(), Counter())
    assert all(any("allocate_by_path" in frame["function"] for frame in finding["allocated"][:4])
               for finding in findings)


@pytest.mark.parametrize("options", [
    *([f"--mode={mode}", f"--allocator={allocator}"] for mode, allocator in SETTINGS),
    ["--quarantine-bytes=4K"], ["--guard=all"], ["--guard=size:1-100", "--guard-side=front"],
], ids=" ".join)
def test_clean_sequence_gives_nothing(heapledger, options):
    _, processes = record(heapledger, 1, "clean", options)
    assert findings_of(processes) == []
    assert processes[0]["totals"]["allocated"]["blocks"] > 5000
    assert total(sites_in(processes, "Worker")) == [0, 0]
