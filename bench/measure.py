"""Runs commands side by side and compares their times."""
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

ROOT = Path(__file__).resolve().parents[1]
HEAPLEDGER = ROOT / "build/bin/heapledger"
LIBRARY = ROOT / "build/lib/libheapledger.so"
RUNTIMES = Path(os.environ.get("RUNTIMES", Path.home() / ".cache/heapledger-runtimes"))
LONGEST_RUN_S = 600


@dataclass
class Command:
    words: list[str]
    env: dict[str, str] = field(default_factory=dict)
    folder: Path = ROOT

    def under(self, *prefix: object, **env: object) -> "Command":
        return Command([*map(str, prefix), *self.words],
                       self.env | {name: str(value) for name, value in env.items()}, self.folder)

    def under_peer(self, *prefix: object, preload: str = "", **env: object) -> "Command":
        """A peer would bring in Debian's libstdc++, which is too old for conda-forge's runtimes."""
        runtime = RUNTIMES / Path(self.words[0]).name / "lib/libstdc++.so.6"
        return self.under(*prefix, LD_PRELOAD=f"{preload} {runtime if runtime.exists() else ''}",
                          **env)

    def is_installed(self) -> bool:
        return shutil.which(self.words[0]) is not None


@dataclass
class Settings:
    scratch: Path
    rounds: int
    peers: list[str]
    workloads: list[str]  # Empty for all.


@dataclass
class Run:
    seconds: float
    peak_bytes: int  # Resident, of the largest process that was waited for.
    status: int
    output: str


def run(command: Command, after_start: Callable[[int], None] = lambda pid: None) -> Run:
    """A child's peak memory starts from this process's own, which must therefore stay small."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        start = time.perf_counter()
        child = subprocess.Popen(command.words, cwd=command.folder, env=os.environ | command.env,
                                 stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL,
                                 process_group=0)
        limit = threading.Timer(LONGEST_RUN_S, os.killpg, (child.pid, signal.SIGKILL))
        limit.daemon = True
        limit.start()
        after_start(child.pid)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        limit.cancel()
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Run(seconds, usage.ru_maxrss * 1024, child.returncode, output.read())


class Collector:
    """A running `heapledger collect`."""

    def __init__(self, scratch: Path, *options: str) -> None:
        self.options = options
        self.log = scratch / "collector.log"
        self.socket = scratch / "collector.sock"
        self.folder = Path(tempfile.mkdtemp(dir=scratch))

    def __enter__(self) -> "Collector":
        with self.log.open("w") as log:
            self.daemon = subprocess.Popen(
                [HEAPLEDGER, "collect", "--listen", f"unix:{self.socket}", "--dir", self.folder,
                 *self.options], stderr=log, start_new_session=True)
        while not self.socket.exists():
            require(self.daemon.poll() is None, "the collector did not start")
            time.sleep(0.01)
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon.terminate()
        self.daemon.wait()

    def records(self, program: Command, mode: str) -> Command:
        return program.under(LD_PRELOAD=LIBRARY, HEAPLEDGER_COLLECTOR=f"unix:{self.socket}",
                             HEAPLEDGER_MODE=mode)

    def wait_until_idle(self) -> None:
        """It names a process's functions after the process has ended."""
        def ticks() -> list[str]:
            status = Path(f"/proc/{self.daemon.pid}/stat").read_text()
            return status.rpartition(")")[2].split()[11:15]

        before = None
        while before != (before := ticks()):
            time.sleep(0.05)


def interleave(commands: dict[str, Command], rounds: int,
               between: Callable[[], None] = lambda: None) -> dict[str, list[Run]]:
    """Runs each command once in each round, so that a slow spell of the machine hits them all."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            between()
            runs[name].append(run(command))
    return runs


def ratios(runs: list[Run], baseline: list[Run]) -> list[float]:
    return [ours.seconds / theirs.seconds for ours, theirs in zip(runs, baseline)]


def with_spread(values: list[float], digits: int = 2) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    if len(values) == 1:
        return f"{middle:.{digits}f}"
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def is_available(program: Command, job: str) -> bool:
    if not program.is_installed():
        print(f"{job} is skipped: {program.words[0]} is not installed")
    return program.is_installed()


def require(condition: bool, message: str) -> None:
    """A time means nothing unless the run did its job."""
    if not condition:
        raise SystemExit(f"bench: {message}")
