"""What attach costs a program meanwhile and afterwards, and for how long it pauses it."""
import re
import subprocess
import time

from measure import HEAPLEDGER, Command, Settings, require, run, with_spread
from overhead import Table, chosen

# The flags of each column. The last ends the recording at once.
VARIANTS = {"sample": ["--mode=sample"], "track": ["--mode=track"], "afterwards": ["--duration=0"]}


def run_attached(workload: Command, flags: list[str], settings: Settings) -> tuple[float, float]:
    """Returns the program's seconds, and the pause in milliseconds."""
    attaching: list[subprocess.Popen[str]] = []

    def attach(pid: int) -> None:
        time.sleep(0.02)
        attaching.append(subprocess.Popen(
            [HEAPLEDGER, "attach", f"--pid={pid}", "--python=off",
             "-o", settings.scratch / "ledger", *flags],
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))

    result = run(workload, attach)
    said = attaching[0].communicate()[1]
    pause = re.search(r"paused for (\d+) ms", said)
    require(result.status == 0 and attaching[0].returncode == 0, said)
    return result.seconds, float(pause[1]) if pause else 0


def cost(settings: Settings) -> None:
    table = Table("Time over native", "Native")
    pauses: list[float] = []
    for name, workload in chosen(settings):
        run(workload)  # Warms the page cache.
        natives: list[float] = []
        columns: dict[str, list[float]] = {variant: [] for variant in VARIANTS}
        for _ in range(settings.rounds):
            natives.append(run(workload).seconds)
            for variant, flags in VARIANTS.items():
                seconds, pause = run_attached(workload, flags, settings)
                columns[variant].append(seconds / natives[-1])
                pauses.append(pause)
        table.add([name, f"{sorted(natives)[len(natives) // 2]:.2f} s"], columns)
    table.print()
    print(f"The pause, in ms: {with_spread(pauses, 0)}, of {len(pauses)}\n")
