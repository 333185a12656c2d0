"""Whatever becomes of the collector, the program goes on, and the totals come back exact."""
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from collecting import Server
from harness import execute, sites_in, total, wait_until


def entries_in(process):
    return total(sites_in([process], "keep_entry"))


def entries_on_disk(heapledger, collector):
    return [entries_in(process) for ledger in collector.ledgers()
            for process in heapledger.processes(ledger)]


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def keep_busy(watched, rounds):
    """Each round changes 20,000 counters, which makes an update larger than a socket holds."""
    for _ in range(rounds):
        watched.do("branch", 20_000)
        watched.do("keep", 1)
        time.sleep(0.1)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(params=["unix", "tcp"])
def address(request, tmp_path):
    return f"unix:{tmp_path}/s" if request.param == "unix" else f"tcp:127.0.0.1:{free_port()}"


def test_a_collector_that_comes_late_gets_everything(heapledger, collect, start, server, address):
    watched = Server(start([server], stdin=subprocess.PIPE,
                           env={"LD_PRELOAD": heapledger.library, "HEAPLEDGER_COLLECTOR": address}))
    watched.do("keep", 5)
    watched.do("overflow")
    time.sleep(0.6)
    collector = collect("--listen", address)
    wait_until(lambda: entries_on_disk(heapledger, collector) == [[5000, 5]])
    assert collector.snapshot(watched.pid)["findings"][0]["kind"] == "overflow"
    watched.stop()


def test_a_killed_collector_leaves_its_ledgers_and_the_next_is_exact(heapledger, collect, server,
                                                                     address):
    first = collect("--listen", address)
    watched = first.watch(server)
    watched.do("keep", 5)
    wait_until(lambda: entries_on_disk(heapledger, first) == [[5000, 5]])
    first.child.kill()
    first.child.wait()
    keep_busy(watched, 3)
    assert entries_on_disk(heapledger, first) == [[5000, 5]]

    second = collect("--listen", address)
    wait_until(lambda: entries_on_disk(heapledger, second) == [[8000, 8]])
    watched.stop()
    [process] = heapledger.processes(*second.stop(), ["--all-sites"])
    assert process["end"]["how"] == "exit"
    assert total(sites_in([process], "branch"), "allocated") == [40 * 60_000, 60_000]


@pytest.mark.parametrize("fault", ["stopped", "slow", "killed"])
def test_the_program_neither_waits_nor_grows(collect, server, fault):
    collector = collect()
    watched = collector.watch(server, HEAPLEDGER_MODE="track")
    keep_busy(watched, 2)
    collector.child.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    keep_busy(watched, 4)
    before = resident_bytes(watched.pid)
    for _ in range(4):
        keep_busy(watched, 5)
        if fault == "slow":
            collector.child.send_signal(signal.SIGCONT)
            time.sleep(0.002)
            collector.child.send_signal(signal.SIGSTOP)
    # The updates of that time would take 4 MB.
    assert resident_bytes(watched.pid) - before < 1 << 20

    collector.child.send_signal(signal.SIGCONT)
    collector = collect() if fault == "killed" else collector
    wait_until(lambda: str(watched.pid) in collector.ask("top").out)
    process = collector.snapshot(watched.pid, "--timeout", "60")
    assert entries_in(process) == [26_000, 26]
    assert total(sites_in([process], "branch"), "allocated") == [40 * 520_000, 520_000]


def test_programs_start_and_end_while_the_collector_is_stopped(heapledger, collect, server):
    collector = collect()
    collector.child.send_signal(signal.SIGSTOP)
    small, large = collector.watch(server), collector.watch(server)
    small.do("keep", 3)
    keep_busy(large, 5)
    small.stop()
    large.stop()
    collector.child.send_signal(signal.SIGCONT)
    collector.stop()
    processes = {process["pid"]: process for process in heapledger.processes(collector.folder)}
    assert entries_in(processes[small.pid]) == [3000, 3]
    assert entries_in(processes[large.pid]) == [5000, 5]
    assert processes[large.pid]["end"]["how"] == "exit"


def test_a_full_disk_costs_nothing_once_there_is_room(heapledger, collect, server, tmp_path):
    if execute(["unshare", "--mount", "true"]).status != 0:
        pytest.skip("needs the right to make a mount namespace")
    (tmp_path / "disk").mkdir()
    collector = collect("--http", ":0", folder="disk", prefix=[
        "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1M none disk && exec "$@"', "sh"])
    collector.folder = Path(f"/proc/{collector.child.pid}/root{tmp_path}/disk")
    running, ending = collector.watch(server), collector.watch(server)
    wait_until(lambda: len(collector.ledgers()) == 2)
    with pytest.raises(OSError, match="No space"):
        (collector.folder / "ballast").write_bytes(bytes(1 << 20))

    keep_busy(running, 2)
    ending.do("keep", 9)
    ending.stop()
    collector.logs("No space left on device")
    wait_until(lambda: collector.metrics()["collector_unsaved_ledgers"] == 2)
    assert entries_in(collector.snapshot(running.pid)) == [2000, 2]

    (collector.folder / "ballast").unlink()
    wait_until(lambda: collector.metrics()["collector_unsaved_ledgers"] == 0)
    assert sorted(entries_on_disk(heapledger, collector)) == [[2000, 2], [9000, 9]]


def test_sigkill_leaves_a_recent_ledger_that_says_so(heapledger, collect, server, address):
    """The program is reaped only afterwards, since older kernels forget its status then."""
    collector = collect("--listen", address)
    ages = []
    for _ in range(3):
        watched = collector.watch(server)
        watched.do("grow")
        time.sleep(1.7)  # By then updates are at their rarest.
        killed_at = time.time()
        os.kill(watched.pid, signal.SIGKILL)
        [ledger] = collector.folder.glob(f"server.{watched.pid}.*")
        wait_until(lambda: heapledger.processes(ledger)[0]["end"]["how"] == "signal")
        [process] = heapledger.processes(ledger)
        assert process["end"]["status"] == signal.SIGKILL and entries_in(process)[1] > 0
        assert re.search(r"killed\s+by\s+SIGKILL", heapledger("report", ledger).out)
        ages.append(killed_at - (process["start_unix_us"] + process["duration_us"]) / 1e6)
        # A busy machine may hold up one update; it will not hold up three.
        if ages[-1] <= 0.2:
            return
    pytest.fail(f"the ledgers were {ages} s old")
