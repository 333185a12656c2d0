"""Memory limits, with made-up files in place of the kernel's. tests/arm64 has real ones."""
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import require, sites_in, total, wait_until

LABELS = '{program="server"}'


class MadeUpCgroup:
    """That of the test and its children, as a collector with `prefix` sees it."""

    def __init__(self, root):
        lines = dict(line.split(":", 2)[1:] for line in
                     Path("/proc/self/cgroup").read_text().splitlines())
        self.is_old = "memory" in lines
        self.folder = root / ("memory" + lines["memory"] if self.is_old else "." + lines[""])
        self.folder.mkdir(parents=True, exist_ok=True)
        self.prefix = ["unshare", "--mount", "sh", "-c",
                       f'mount --bind {root} /sys/fs/cgroup && exec "$@"', "sh"]
        self.set(10)

    def set(self, used_mib, kills=0):
        """The limit is 100 MiB, and cached files fill the rest."""
        cached = f"{'total_' * self.is_old}inactive_file {100 - used_mib << 20}\n"
        for old, new, text in [("limit_in_bytes", "max", 100 << 20), ("stat", "stat", cached),
                               ("usage_in_bytes", "current", 100 << 20),
                               ("oom_control", "events", f"oom_kill {kills}\n")]:
            (self.folder / "next").write_text(str(text))
            (self.folder / "next").rename(self.folder / f"memory.{old if self.is_old else new}")


@pytest.fixture
def cgroup(tmp_path):
    require("unshare --mount true")
    return MadeUpCgroup(tmp_path / "cgroup")


def test_the_limit_is_seen_coming_and_the_kill_is_explained(heapledger, collect, server, cgroup):
    collector = collect("--http", ":0", prefix=cgroup.prefix)
    watched = collector.watch(server)
    watched.do("keep", 2000)
    wait_until(lambda: collector.metrics().get("memory_limit_bytes" + LABELS) == 100 << 20)
    assert collector.metrics()["memory_used_bytes" + LABELS] == 10 << 20
    began = time.monotonic()
    while "memory_left_seconds" + LABELS not in (metrics := collector.metrics()):
        cgroup.set(10 + int(2 * (time.monotonic() - began)))
        assert time.monotonic() - began < 25 and len(collector.ledgers()) == 1
        time.sleep(0.1)
    assert 20 < metrics["memory_left_seconds" + LABELS] < 150

    cgroup.set(95)
    [snapshot] = wait_until(lambda: list(collector.folder.glob("near-limit.server.*")))
    assert total(sites_in(heapledger.processes(snapshot), "keep_entry")) == [2_000_000, 2000]
    assert "uses 95.0 MiB of its limit of 100.0 MiB" in heapledger("report", snapshot).out

    cgroup.set(100, kills=1)
    os.kill(watched.pid, signal.SIGKILL)
    wait_until(lambda: collector.metrics()["memory_kills_total" + LABELS] == 1)
    collector.stop()
    report = heapledger.json("report", collector.folder)
    assert re.match(r"The program was killed for lack of memory, at a limit of 100.0 MiB; it last "
                    r"held 1.91 MiB in libcache", report["verdict"])
    assert report["processes"][0]["end"] == {"how": "signal", "status": 9,
                                             "out_of_memory": "certainly"}


def test_another_kill_is_not_blamed_on_memory(heapledger, collect, server, cgroup):
    cgroup.set(99, kills=7)
    collector = collect(prefix=cgroup.prefix)
    watched = collector.watch(server)
    collector.snapshot(watched.pid)
    os.kill(watched.pid, signal.SIGKILL)
    collector.stop()
    assert "out_of_memory" not in heapledger.processes(collector.folder)[0]["end"]


def test_the_collector_keeps_within_its_own_limit(collect, server, cgroup):
    collector = collect(prefix=cgroup.prefix)
    for _ in range(3):
        collector.watch(server, HEAPLEDGER_MODE="track").do("branch", 65_536)
    collector.logs(f"passed their limit of {25 << 20} bytes")
