"""The cost of one malloc and free."""
import json
from typing import Callable

from measure import (ROOT, Collector, Command, Run, Settings, interleave, print_table, require,
                     with_spread)
from overhead import MODES, count_instructions

PROGRAM = str(ROOT / "build/bench/single_calls")
CASES = {"one thread": "same_thread/real_time/threads:1",
         "aligned to 64": "aligned/real_time/threads:1",
         "two threads": "same_thread/real_time/threads:2",
         "one thread, in batches": "handed_over/real_time/threads:1",
         "two threads, each freeing the other's": "handed_over/real_time/threads:2"}


def nanoseconds(result: Run) -> dict[str, float]:
    """For a pair of calls, as each thread experiences it."""
    require(result.status == 0, "single_calls failed")
    report, _ = json.JSONDecoder().raw_decode(result.output, result.output.index("{"))
    by_name = {row["name"]: row["real_time"] * row["threads"] for row in report["benchmarks"]}
    return {case: by_name[name] for case, name in CASES.items()}


def time(settings: Settings) -> None:
    # heaptrack blocks at first, until its second process has started.
    program = Command([PROGRAM, "--benchmark_format=json", "--benchmark_min_time=0.2",
                       "--benchmark_min_warmup_time=0.2"])
    with Collector(settings.scratch) as collector:
        ours = {mode: collector.records(program, mode) for mode in MODES}
        peer = program.under("heaptrack", "-o", settings.scratch / "peer")
        runs = interleave({"native": program, **ours, "heaptrack": peer}, settings.rounds,
                          collector.wait_until_idle)
    times = {variant: [nanoseconds(result) for result in results]
             for variant, results in runs.items()}

    def row(label: str, figure: Callable[[dict[str, float], int], float], digits: int) -> list[str]:
        return [label, *(with_spread([figure(one, turn) for turn, one in enumerate(rounds)], digits)
                         for rounds in times.values())]

    one, aligned, two, batched, crossed = CASES
    print_table(["malloc and free, 32 frames deep", *times], [
        row(f"{one}, ns", lambda ns, _: ns[one], 0),
        row("heaptrack over this", lambda ns, turn: times["heaptrack"][turn][one] / ns[one], 1),
        row(f"{aligned}, over plain", lambda ns, _: ns[aligned] / ns[one], 2),
        row(f"{two}, over one", lambda ns, _: ns[two] / ns[one], 2),
        row(f"{batched}, ns", lambda ns, _: ns[batched], 0),
        row(f"{crossed}, over that", lambda ns, _: ns[crossed] / ns[batched], 2)])


def instructions(settings: Settings) -> None:
    """The difference between two lengths of one loop leaves out start and end."""
    pairs = 1_000_000
    with Collector(settings.scratch) as collector:
        def per_pair(mode: str) -> float:
            short, long = (Command([PROGRAM, "--pairs", str(n)]) for n in (pairs, 2 * pairs))
            if mode != "native":
                short, long = (collector.records(loop, mode).under(HEAPLEDGER_SAMPLE_BYTES="1G")
                               for loop in (short, long))
            return (count_instructions(long, settings.scratch)
                    - count_instructions(short, settings.scratch)) / pairs

        counts = {mode: per_pair(mode) for mode in ("native", *MODES)}
    print_table(["Instructions", "native", "sample, unsampled", *MODES[1:]],
                [["malloc and free, 32 frames deep", *(f"{n:.0f}" for n in counts.values())]])
