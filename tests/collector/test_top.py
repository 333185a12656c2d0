"""`heapledger top`, without a terminal and in tmux."""
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from collecting import fetch
from harness import execute, output_of, wait_until
from programs import OWN_MALLOC


def test_prints_once_without_a_terminal(collect, server):
    collector = collect()
    assert "No process is connected." in collector.ask("top").out
    large, busy = collector.watch(server), collector.watch(server, "busy")
    large.do("keep", 3000)
    large.do("overflow", 2)
    busy.do("churn")
    out = collector.ask("top").out
    assert re.search(rf"{large.pid} full +2\.8\d MiB .* 2 .*iB  .*server\n"
                     rf" +{busy.pid} full .*iB/s.* busy",
                     out)
    assert re.search(r"2\.86 MiB .* libcache\n", out) and "app: Overflow" in out
    assert "libcache: cache_insert (libcache.so.c:2) < keep_entry (server.c:" in out
    assert collector.ask("top", "--sort", "rate").out.split("\n")[1].split()[0] == str(busy.pid)
    assert f" {large.pid} full" not in collector.ask("top", "--pid", busy.pid).out


def test_calls_nothing_steady_that_it_could_not_see(collect, server, build, start):
    collector = collect()
    exact, sampled = collector.watch(server), collector.watch(server, HEAPLEDGER_MODE="sample")
    blind = start([build(OWN_MALLOC, "-fno-builtin", name="own")], env=collector.env,
                  stdin=subprocess.PIPE)
    exact.do("churn")
    sampled.do("keep", 10)
    rows = [rf"{exact.pid} full .* (steady|one_off) ", rf"{blind.pid} full .* incomplete ",
            rf"{sampled.pid} sample .* <[\d.]+ [KM]iB/s "]

    def shows_all():
        out = collector.ask("top").out
        return all(re.search(row, out) for row in rows)

    wait_until(shows_all)


def test_a_running_process_is_not_called_clean(collect, server, heapledger):
    collector = collect("--http", "127.0.0.1:0")
    watched = collector.watch(server)
    collector.snapshot(watched.pid, "--scan")
    verdict = heapledger.json("report", "--fail-on=leak", "snapshot.ledger")["verdict"]
    assert "no leak" in verdict
    for text in (verdict, fetch(collector.url + "/?all")[1].decode()):
        assert "No heap error has shown so far" in text and "no corruption" not in text
    assert heapledger("report", "--fail-on=finding", "snapshot.ledger").status == 23


class Terminal:
    def __init__(self, folder, command):
        self.tmux = ["tmux", "-S", folder / "tmux", "-f", "/dev/null"]
        line = shlex.join(map(str, command)) + '; echo "status $?"; sleep 600'
        output_of([*self.tmux, "new-session", "-d", "-x", "120", "-y", "30", line], folder,
                  env={"COLUMNS": None, "LINES": None})

    def press(self, *keys):
        output_of([*self.tmux, "send-keys", *keys])

    def shows(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := output_of([*self.tmux, "capture-pane", "-p"])):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{screen}"
            time.sleep(0.02)
        return screen


@pytest.fixture
def open_top(heapledger, tmp_path):
    yield lambda collector: Terminal(
        tmp_path, [heapledger.command, "top", "--collector", collector.address])
    execute(["tmux", "-S", tmp_path / "tmux", "kill-server"])


def test_sorts_and_drills_down(collect, server, open_top):
    collector = collect()
    large, growing = collector.watch(server, "large"), collector.watch(server, "growing")
    large.do("buffer", 500 << 20)
    growing.do("grow")
    top = open_top(collector)
    top.shows(r"500.0 MiB.* server large\n.* \+[\d.]+ KiB/s .* server growing")
    top.press("g")
    top.shows(r"by growth(.*\n){2}.* server growing\n.* server large")
    top.press("Enter")
    top.shows(r"\(all scopes\)\n.* \+[\d.]+ KiB/s .* libcache\n")
    top.press("Down", "Enter")
    assert "system" not in top.shows(r"> libcache\n.*SITE\n.* libcache: cache_insert .* keep_entry")
    top.press("Enter")
    top.shows(r"(?s)> site [0-9a-f]{16}.*cache_insert.*keep_entry.*grow")

    growing.do("overflow")
    top.press("Left", "Left")
    top.shows(r"SCOPE\n +1  app: Overflow")
    top.press("Home", "Enter")
    top.shows(r"(?s)block of 24 bytes.*overflow_name")
    growing.stop()
    assert "growing" not in top.shows(r"(?s)server large.*the process has ended")
    output_of([*top.tmux, "resize-window", "-x", "20", "-y", "3"])
    output_of([*top.tmux, "resize-window", "-x", "120", "-y", "30"])
    top.shows("server large")
    top.press("q")
    top.shows("status 0")


def test_follows_an_idle_program_and_outlasts_the_collector(collect, server, open_top):
    collector = collect()
    watched = collector.watch(server)
    top = open_top(collector)
    top.shows("server")
    for hundreds in (1, 2, 3):
        watched.do("buffer", 100 << 20)
        top.shows(f"{hundreds}00.0 MiB")

    collector.stop()
    top.shows("cannot reach a collector")
    collect()
    top.shows("300.0 MiB")


def test_does_not_take_another_process_for_the_one_that_it_shows(collect, server, open_top):
    collector = collect()
    watched = collector.watch(server, "first")
    top = open_top(collector)
    top.shows("server first")
    top.press("Enter")
    top.shows("SCOPE")
    shell = int(output_of([*top.tmux, "display-message", "-p", "#{pane_pid}"]))
    pid = int(Path(f"/proc/{shell}/task/{shell}/children").read_text())
    os.kill(pid, signal.SIGSTOP)  # So that it misses the restart.
    watched.stop()
    collector.stop()
    collector = collect()
    collector.snapshot(collector.watch(server, "second").pid)
    os.kill(pid, signal.SIGCONT)
    top.shows("server second")


def test_the_collector_applies_suppressions_everywhere(collect, server, tmp_path):
    (tmp_path / "rules").write_text("scope:libcache\n")
    collector = collect("--http", "127.0.0.1:0", "--suppressions", "rules")
    watched = collector.watch(server)
    watched.do("buffer", 5000)
    watched.do("grow")
    wait_until(lambda: re.search(r"\(\+[\d.]+ KiB/s\) .* libcache\n", collector.ask("top").out))
    assert not re.search(r" \+[\d.]+ KiB/s", collector.ask("top").out)
    metrics = collector.metrics()
    assert [metrics[f'suppressed_bytes{{program="server",scope="{scope}"}}']
            for scope in ("app", "libcache")] == [
        0, metrics['outstanding_bytes{program="server",scope="libcache"}']]
    assert "Memory grows by" not in fetch(collector.url + "/?all")[1].decode()


def test_a_rate_is_not_multiplied_by_the_sites_that_have_no_names_yet(collect, server, open_top):
    collector = collect()
    watched = collector.watch(server)
    watched.do("branch", 500)
    watched.do("grow")
    top = open_top(collector)
    top.shows(r"\+[\d.]+ KiB/s")
    for _ in range(8):  # Most refreshes recall the last judgement.
        assert not re.search(r"\+[\d.]+ [MG]iB/s", top.shows("server"))
        time.sleep(0.2)
