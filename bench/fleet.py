"""What a collector costs with many processes, how far behind it is, and whether it stays flat."""
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Callable, Iterator

from jobs import first_process
from measure import (HEAPLEDGER, ROOT, Collector, Command, Settings, is_available, print_table,
                     require, run, with_spread)

BUSY_SERVER = ROOT / "build/bench/busy_server"
HEAVY_LOAD = ["4", "20000", "14"]
MIB = 1 << 20
Start = Callable[[Command], "subprocess.Popen[bytes]"]


@contextlib.contextmanager
def children() -> Iterator[Start]:
    """Each gets a session, and so a share of the processors, as a service does. Kills them all."""
    started: list[subprocess.Popen[bytes]] = []

    def start(command: Command) -> "subprocess.Popen[bytes]":
        started.append(subprocess.Popen(command.words, cwd=command.folder, stdin=subprocess.PIPE,
                                        env=os.environ | command.env, stdout=subprocess.DEVNULL,
                                        start_new_session=True))
        return started[-1]

    try:
        yield start
    finally:
        for child in started:
            child.kill()
        for child in started:
            child.wait()


def fetch(collector: Collector, path: str) -> bytes:
    [url] = re.findall("serving (http.*)", collector.log.read_text())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url + path, timeout=30) as response:
        return bytes(response.read())


def metric(page: bytes, name: str, labels: str = "") -> int:
    return sum(map(int, re.findall(rf"(?m)^heapledger_{name}\b.*{labels}.* (\d+)$", page.decode())))


def watch(collector: Collector, minutes: int) -> None:
    """Scrapes the metrics every 15 s and the profile every minute."""
    start = time.monotonic()
    for scrape in range(1, 4 * minutes + 1):
        fetch(collector, "/metrics")
        if scrape % 4 == 2:
            fetch(collector, "/debug/pprof/allocs")
        time.sleep(max(start + 15 * scrape - time.monotonic(), 0))


def proc_number(pid: int, file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[0])


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def many_processes(settings: Settings) -> None:
    """200 processes of 20 programs. In track mode every site is busy from the start, which is how
    large a sampled process's tables get in the end."""
    programs = [shutil.copy(BUSY_SERVER, settings.scratch / f"service{n}") for n in range(20)]
    rows = []
    for mode, load in [("sample", ["1", "2000", "14"]), ("track", ["1", "1000", "7"])]:
        with Collector(settings.scratch, "--http", ":0") as collector, children() as start:
            for program in programs * 10:
                start(collector.records(Command([str(program), *load]), mode))
            time.sleep(10)
            fetch(collector, "/metrics")
            pid = collector.daemon.pid
            began, used, written = (time.monotonic(), processor_seconds(pid),
                                    proc_number(pid, "io", "wchar"))
            watch(collector, 1)
            seconds = time.monotonic() - began
            cores = (processor_seconds(pid) - used) / seconds
            written = proc_number(pid, "io", "wchar") - written
            page = fetch(collector, "/metrics")
            require(metric(page, "processes") == 200, "processes are missing")
            require(metric(page, "collector_refused_clients_total") == 0, "processes were refused")
            require(metric(page, "unattributed_bytes") < metric(page, "outstanding_bytes") / 2,
                    "the scopes are behind")
            rows.append([mode, f"{cores:.3f}", f"{proc_number(pid, 'status', 'VmHWM') >> 10}",
                         f"{metric(page, 'collector_ledger_bytes') / MIB:.0f}",
                         f"{written / seconds / 1024:.0f}",
                         str(len(re.findall(b"(?m)^heapledger", page))),
                         f"{len(fetch(collector, '/debug/pprof/allocs')) >> 10}"])
    print_table(["200 processes", "Cores", "Peak memory, MiB", "Ledgers, MiB", "Written, KiB/s",
                 "Series", "Profile, KiB"], rows)


# Keeps 100 MiB more for each line of stdin, and is otherwise idle.
IDLE = "import ctypes, sys\nfor line in sys.stdin: ctypes.CDLL(None).calloc(100, 1 << 20)"


def scan_live(collector: Collector, pid: int, ledger: Path) -> float:
    """Returns the pause in milliseconds."""
    run(Command([str(HEAPLEDGER), "snapshot", f"--collector=unix:{collector.socket}",
                 f"--pid={pid}", "--scan", "-o", str(ledger)]))
    [(pause, unit)] = re.findall(r"paused the program for (?:under )?([\d.]+) (m?s)",
                                 run(Command([str(HEAPLEDGER), "report", str(ledger)])).output)
    return float(pause) * (1000 if unit == "s" else 1)


def pause_of_large_scan(settings: Settings) -> None:
    blocks, ledger = 10_000_000, settings.scratch / "large.ledger"
    pauses, seconds = [], []
    with Collector(settings.scratch) as collector, children() as start:
        program = start(collector.records(
            Command([str(ROOT / "build/bench/many_blocks"), str(blocks), "wait"]), "track"))
        before = None
        while before != (before := processor_seconds(program.pid) // 0.05):
            time.sleep(1)
        for _ in range(settings.rounds):
            began = time.monotonic()
            pauses.append(scan_live(collector, program.pid, ledger))
            seconds.append(time.monotonic() - began)
            totals = first_process(ledger)["totals"]
            lost = totals["definitely_lost"]["blocks"] + totals["indirectly_lost"]["blocks"]
            require(lost == blocks // 2, f"the scan found {lost} of {blocks // 2} lost blocks")
    print_table(["Blocks", "Pause of snapshot --scan, ms", "Until the answer, s"],
                [[f"{blocks:,}", with_spread(pauses, 0), with_spread(seconds, 1)]])


def delays(settings: Settings) -> None:
    tmux = ["tmux", "-S", str(settings.scratch / "tmux"), "-f", "/dev/null"]
    lags, ages, pauses = [], [], []
    with Collector(settings.scratch) as collector, children() as start:
        address = f"--collector=unix:{collector.socket}"
        idle = start(collector.records(Command(["/usr/bin/python3", "-c", IDLE]), "track"))
        run(Command([*tmux, "new-session", "-d", f"'{HEAPLEDGER}' top '{address}'"]))
        time.sleep(2)
        for hundreds in range(1, 10):
            assert idle.stdin
            os.write(idle.stdin.fileno(), b"\n")
            began = time.monotonic()
            while not re.search(rf" {hundreds}0\d\.\d MiB",
                                run(Command([*tmux, "capture-pane", "-p"])).output):
                require(time.monotonic() < began + 30, "top does not follow")
            lags.append(1000 * (time.monotonic() - began))
            time.sleep(0.13 * hundreds)
        run(Command([*tmux, "kill-server"]))

        for number in range(9):
            busy = start(collector.records(Command([str(BUSY_SERVER), *HEAVY_LOAD]), "full"))
            time.sleep(2)
            pauses.append(scan_live(collector, busy.pid, settings.scratch / "snapshot.ledger"))
            time.sleep(0.2 + 0.012 * number)
            killed_at = time.time()
            busy.kill()
            time.sleep(1)
            collector.wait_until_idle()
            [last] = collector.folder.glob(f"*.{busy.pid}.*")
            report = run(Command([str(HEAPLEDGER), "report", "--format=json", str(last)]))
            [process] = json.loads(report.output)["processes"]
            require(process["end"] == {"how": "signal", "status": 9}, "the ledger misses SIGKILL")
            last_update_us = process["start_unix_us"] + process["duration_us"]
            ages.append(1000 * killed_at - last_update_us / 1000)
    print_table(["Delay", "ms"], [["top behind an idle program", with_spread(lags, 0)],
                                  ["A ledger's age after SIGKILL", with_spread(ages, 0)],
                                  ["A scan's pause, 8,000 blocks", with_spread(pauses, 0)]])


def soak(settings: Settings) -> None:
    """Twenty minutes of Redis under redis-benchmark, and of busy_server in every mode."""
    if not is_available(Command(["redis-check-rdb"]), "soak"):
        return
    with Collector(settings.scratch, "--http", ":0") as collector, children() as start:
        pids = {"collector": collector.daemon.pid}
        # One binary is both programs, and redis-tools has it without starting a service.
        redis = settings.scratch / "redis-server"
        redis.symlink_to(str(shutil.which("redis-check-rdb")))
        socket = str(settings.scratch / "redis.sock")
        pids["redis-server"] = start(collector.records(Command(
            [str(redis), "--port", "0", "--unixsocket", socket, "--save", ""],
            folder=settings.scratch), "sample")).pid
        time.sleep(3)
        start(Command(["redis-benchmark", "-s", socket, "-q", "-l", "-r", "10000", "-d", "1000",
                       "-P", "16", "-t", "set,get,hset,sadd,spop"]))
        for mode in ("sample", "track", "full"):
            program = shutil.copy(BUSY_SERVER, settings.scratch / f"busy-{mode}")
            pids[f"busy-{mode}"] = start(
                collector.records(Command([str(program), *HEAVY_LOAD]), mode)).pid
        resident: dict[str, list[float]] = {name: [] for name in pids}
        for _ in range(20):
            watch(collector, 1)
            for name, pid in pids.items():
                resident[name].append(proc_number(pid, "status", "VmRSS") / 1024)
        page = fetch(collector, "/metrics")
        require(metric(page, "processes") == 4 and metric(page, "findings_total") == 0,
                "a server has ended, or has a finding")
    print_table(["Resident, MiB", "Allocations, millions", "Minutes 1-5", "6-10", "11-15", "16-20"],
                [[name, f"{metric(page, 'allocated_blocks_total', name) / 1e6:.0f}",
                  *(f"{statistics.median(sizes[at:at + 5]):.1f}" for at in range(0, 20, 5))]
                 for name, sizes in resident.items()])
