"""`heapledger collect` with really preloaded programs."""
import signal
import socket
import subprocess

import pytest

from harness import execute, finish, sites_in, total, wait_until
from programs import LEAKER, LOST


class Collector:
    def __init__(self, heapledger, start, *options, env=None):
        self.folder = heapledger.folder / "new/ledgers"
        self.child = start([heapledger.command, "collect", "--dir", self.folder, *options], env=env)
        self.address = self.logs("listening on ").split()[-1]
        self.env = {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_COLLECTOR": self.address}

    def logs(self, words):
        while words not in (line := self.child.stderr.readline()):
            assert line, f"the collector ended without logging {words!r}"
        return line

    def stop(self):
        self.child.terminate()
        assert finish(self.child).status == 0
        return list(self.folder.iterdir())


@pytest.mark.parametrize("address", ["unix:collector.sock", "tcp:127.0.0.1:0"])
def test_writes_a_private_ledger_with_names_for_each_process(heapledger, start, build, tmp_path,
                                                             address):
    collector = Collector(heapledger, start, "--listen", address)
    program = build(LEAKER)
    for _ in range(3):
        assert execute([program], tmp_path, collector.env).out == "done\n"
    ledgers = collector.stop()
    program.unlink()
    assert len(ledgers) == 3 and collector.folder.stat().st_mode & 0o777 == 0o700
    for ledger in ledgers:
        [process] = heapledger.processes(ledger)
        assert ledger.name.startswith(f"main.{process['pid']}.")
        assert ledger.stat().st_mode & 0o777 == 0o600
        assert total(sites_in([process], "lose_block"), "definitely_lost") == LOST
    assert not (tmp_path / "collector.sock").exists()


def test_the_default_socket_is_private_and_not_taken_twice(heapledger, start, tmp_path):
    env = {"XDG_RUNTIME_DIR": "."}
    Collector(heapledger, start, env=env)
    assert (tmp_path / "heapledger.sock").stat().st_mode & 0o777 == 0o600
    second = heapledger("collect", "--dir", "other", env=env)
    assert second.status == 2 and "already in use" in second.err


def test_a_token_is_checked(heapledger, start, build, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    collector = Collector(heapledger, start, "--listen", "tcp:127.0.0.1:0", "--token-file", "token")
    program = build(LEAKER)
    for token in ("wrong", "sesame"):
        assert execute([program], tmp_path, collector.env | {"HEAPLEDGER_TOKEN": token}).status == 0
    collector.logs("token is wrong")
    [ledger] = collector.stop()
    assert b"sesame" not in ledger.read_bytes()


@pytest.mark.parametrize("words, cause", [
    (["--listen", "tcp:0.0.0.0:0"], "needs a token"),  # Refused before a socket exists.
    (["--listen", "/no/scheme"], "unix:PATH or tcp:HOST:PORT"),
    (["--token-file", "missing"], "missing"),
])
def test_refuses_to_start(heapledger, words, cause):
    result = heapledger("collect", "--dir", "ledgers", *words)
    assert result.status == 2 and cause in result.err


def test_a_restart_after_a_kill_gets_the_totals_again(heapledger, start, build):
    first = Collector(heapledger, start, "--listen", "unix:collector.sock")
    program = start([build(LEAKER), "wait"], env=first.env, stdin=subprocess.PIPE)
    [ledger] = wait_until(lambda: list(first.folder.glob("*.ledger")))
    first.child.send_signal(signal.SIGKILL)
    first.child.wait()
    ledger.unlink()

    second = Collector(heapledger, start, "--listen", "unix:collector.sock")
    wait_until(lambda: "lose_block" in heapledger("report", "--all-sites", ledger).out)
    assert second.stop() == [ledger]
    [process] = heapledger.processes(ledger)
    assert process["end"]["how"] == "running" and total(sites_in([process], "lose_block")) == LOST
    assert finish(program, "\n").out.endswith("done\n")


def test_a_stray_client_hurts_no_other(heapledger, start, build, tmp_path):
    collector = Collector(heapledger, start, "--listen", "tcp:127.0.0.1:0")
    port = int(collector.address.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as stray:
        stray.sendall(b"GET / HTTP/1.0\r\n\r\n")
        collector.logs("refused")
    execute([build(LEAKER)], tmp_path, collector.env)
    assert len(collector.stop()) == 1
