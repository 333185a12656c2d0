"""No recording is lost, or if one is, somebody is told."""
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from collecting import Server, fetch
from harness import execute, finish, require, sites_in, total, wait_until

# Keeps 64 bytes at each of 2^BITS stacks, once stdin ends.
BURST = r"""
#include <stdio.h>
#include <stdlib.h>
void *volatile kept;
void branch(long bits, int depth) {
  if (depth == 0) kept = malloc(64);
  else if (bits & 1) branch(bits / 2, depth - 1);
  else branch(bits / 2, depth - 1);
}
int main(int argc, char **argv) {
  setvbuf(stdin, NULL, _IONBF, 0);
  getchar();
  for (long i = 0; i < atol(argv[1]); i++) branch(i, 14);
}
"""


def blocks_of(heapledger, ledgers):
    report = heapledger.json("report", "--top", 0, ledgers)
    assert report["complete"], report["verdict"]
    return [process["totals"]["outstanding"]["blocks"] for process in report["processes"]]


@pytest.mark.parametrize("at_once", [32, 64])
def test_a_burst_of_short_processes_loses_no_block(heapledger, collect, build, at_once):
    program, collector = build(BURST), collect()
    with ThreadPoolExecutor(at_once) as pool:
        results = list(pool.map(lambda _: execute([program, 10_000], env=collector.env),
                                range(128)))
    assert {(result.status, result.err) for result in results} == {(0, "")}
    collector.stop()
    assert blocks_of(heapledger, collector.folder) == [10_000] * 128


def test_a_stopped_collector_loses_nothing_even_if_it_is_then_ended(heapledger, collect, build):
    program, collector = build(BURST), collect()
    collector.child.send_signal(signal.SIGSTOP)
    for _ in range(8):
        assert execute([program, 16_000], env=collector.env).err == ""
    collector.child.terminate()
    collector.child.send_signal(signal.SIGCONT)
    collector.stop()
    assert blocks_of(heapledger, collector.folder) == [16_000] * 8


def test_an_exit_counts_only_after_its_figures(heapledger, collect, build, start):
    """It cannot hand them over: a file in memory counts against its limit on file size."""
    collector = collect()
    program = start(["prlimit", "--fsize=0", *collector.prefix, build(BURST), 16_000],
                    stdin=subprocess.PIPE)
    wait_until(collector.ledgers)
    collector.child.send_signal(signal.SIGSTOP)
    assert "the last figures may be lost" in finish(program, "").err
    collector.child.send_signal(signal.SIGCONT)
    collector.stop()
    report = heapledger.json("report", "--top", 0, collector.folder)
    [process] = report["processes"]
    assert not report["complete"]
    assert process["end"]["how"] == "lost" or process["totals"]["outstanding"]["blocks"] == 16_000


@pytest.mark.parametrize("listen", ["unix:s", "tcp:127.0.0.1:0"])
def test_a_wrong_token_is_told_once_and_at_once(heapledger, collect, server, start, listen):
    collector = collect("--listen", listen, env={"HEAPLEDGER_TOKEN": "new"})
    env = collector.env | {"HEAPLEDGER_TOKEN": "old", "HEAPLEDGER_OUTPUT": "fallback.ledger"}
    watched = Server(start([server], env=env, stdin=subprocess.PIPE))
    assert "HEAPLEDGER_TOKEN is not its token" in watched.child.stderr.readline()
    watched.do("keep", 3)
    assert finish(watched.child, "").err == ""
    assert total(sites_in(heapledger.processes("fallback.ledger"), "keep_entry")) == [3000, 3]

    brief = execute([server], heapledger.folder, env | {"HEAPLEDGER_OUTPUT": None}, input="keep 1")
    assert re.fullmatch(r"heapledger: refused .*token.*nothing is saved.*\n", brief.err)


def test_a_socket_that_may_not_be_opened_is_told(heapledger, collect, server, tmp_path):
    collector = collect()
    os.chmod(tmp_path / "s", 0)
    powerless = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    result = execute([*powerless, *collector.prefix, "HEAPLEDGER_OUTPUT=fallback.ledger", server],
                     tmp_path, input="keep 2")
    assert re.fullmatch(r"heapledger: refused .*no permission.*\n", result.err)
    assert total(sites_in(heapledger.processes("fallback.ledger"), "keep_entry")) == [2000, 2]


@pytest.mark.parametrize("saved", ["\ufeffsesame\r\n".encode(), "sesame\r\n".encode("utf-16")])
def test_a_token_is_the_same_however_it_was_saved(collect, server, tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    collector = collect("--token-file", "token")
    for token in ("sesame", "\ufeffsesame\r"):
        assert execute([server], env=collector.env | {"HEAPLEDGER_TOKEN": token}).err == ""
    assert len(collector.stop()) == 2


def test_dropped_processes_are_counted_logged_and_reported(heapledger, collect, server, tmp_path):
    require("unshare --mount true")
    (tmp_path / "disk").mkdir()
    collector = collect("--http", ":0", "--max-memory", "200K", folder="disk", prefix=[
        "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1M none disk && exec "$@"', "sh"])
    collector.folder = Path(f"/proc/{collector.child.pid}/root{tmp_path}/disk")
    with pytest.raises(OSError, match="No space"):
        (collector.folder / "ballast").write_bytes(bytes(1 << 20))
    started = 0
    while not collector.metrics()["collector_dropped_processes_total"]:
        for _ in range(10):
            assert execute([server], env=collector.env, input="branch 100").err == ""
        started += 10
        assert started < 1000
    assert "the collector dropped" in heapledger("report", collector.folder).out

    (collector.folder / "ballast").unlink()

    def dropped_if_all_are_accounted_for():
        metrics = collector.metrics()
        dropped = metrics["collector_dropped_processes_total"]
        return len(collector.ledgers()) + dropped == started and dropped

    dropped = wait_until(dropped_if_all_are_accounted_for)
    assert len(re.findall("dropped .*ledger:", collector.log.read_text())) == dropped
    report = heapledger.json("report", collector.folder)
    assert f"the collector dropped {dropped} process" in report["verdict"]
    assert not report["complete"]
    assert heapledger("report", "--budget", "app=1G", collector.folder).status == 23


def test_bad_files_do_not_block_their_folder(heapledger, collect, server):
    collector = collect()
    for count in (1, 2, 3):
        execute([server], env=collector.env, input=f"keep {count}")
    whole, zeroed, damaged = collector.stop()
    for path, change in [(zeroed, lambda data: data[:-60] + bytes(4096)),
                         (damaged, lambda data: data[:90] + bytes([data[90] ^ 1]) + data[91:])]:
        path.write_bytes(change(path.read_bytes()))
    report = heapledger.json("report", zeroed)
    assert "ends in zeros" in report["notes"][0] and not report["complete"]
    assert sites_in(report["processes"], "keep_entry")
    assert heapledger("report", damaged).status == 2

    report = heapledger.json("report", collector.folder)
    assert len(report["processes"]) == 2 and "1 ledger could not be read" in report["verdict"]
    assert any(damaged.name in note for note in report["notes"])
    assert heapledger("report", "--budget", "app=1G", collector.folder).status == 23


def test_a_deleted_socket_is_made_again_or_the_probe_fails(collect, server, tmp_path):
    (tmp_path / "run").mkdir()
    collector = collect("--listen", f"unix:{tmp_path}/run/s", "--http", ":0", "--group",
                        os.getgid())
    earlier = collector.watch(server)
    collector.snapshot(earlier.pid)
    shutil.rmtree(tmp_path / "run")
    wait_until(lambda: fetch(collector.url + "/healthz")[0] == 503)
    (tmp_path / "run").mkdir()
    wait_until(lambda: fetch(collector.url + "/healthz")[0] == 200)
    assert (tmp_path / "run/s").stat().st_mode & 0o777 == 0o660
    for watched in (earlier, collector.watch(server)):
        assert collector.snapshot(watched.pid)["pid"] == watched.pid
    collector.stop()
    assert not (tmp_path / "run/s").exists()
