"""The collector trusts no client, and its users cannot reach one another's processes."""
import contextlib
import gzip
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from collecting import GREETING, Collector, build_id_of, chunk, made_up_process, record
from harness import Heapledger, execute, finish, output_of, sites_in, total, wait_until


def is_hung_up(client):
    with contextlib.suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True


@pytest.mark.parametrize("stream, cause", [
    (chunk(b"", length=2 << 20), "larger than the limit of 1048576 bytes"),
    (chunk(made_up_process(frames=1025)), "stack depth outside the limit"),
    (chunk(made_up_process() + record(6, 1, 1, 0, 1) * 100), "limit on sites"),
    (chunk(made_up_process(module=b"/" * 20_000)), "string that goes over the limit"),
    (chunk(made_up_process() + record(7, 9, (1, 1), (1, 1))), "site that is not defined"),
    (chunk(made_up_process() * 2), "comes twice"),
], ids=["chunk", "depth", "sites", "string", "reference", "restart"])
def test_a_client_over_a_limit_is_refused_and_hurts_no_other(collect, server, stream, cause):
    collector = collect("--max-sites", "100")
    watched = collector.watch(server)
    with collector.connect() as client:
        client.sendall(GREETING + stream)
        assert is_hung_up(client)
    collector.logs(f"refused process {os.getpid()} .*{cause}")
    watched.do("keep", 4)
    assert total(sites_in([collector.snapshot(watched.pid)], "keep_entry")) == [4000, 4]
    collector.stop()


def test_a_full_collector_refuses_more_and_still_answers(collect, server):
    collector = collect("--max-processes", "1")
    first = collector.watch(server)
    collector.snapshot(first.pid)
    second = collector.watch(server)
    collector.logs("refused .*limit of 1 processes")
    second.do("keep", 2)
    assert collector.snapshot(first.pid)["pid"] == first.pid
    first.stop()
    wait_until(lambda: str(second.pid) in collector.ask("top").out)
    assert total(sites_in([collector.snapshot(second.pid)], "keep_entry")) == [2000, 2]


@pytest.mark.parametrize("stream, cause", [
    (GREETING, "did not start a stream"),
    (GREETING + chunk(b"", length=1 << 20) + bytes(1_000_000), "chunks are unfinished"),
], ids=["idle", "unfinished"])
def test_clients_that_stall_do_not_crowd_out_others(collect, server, stream, cause):
    collector = collect("--max-memory", "64M", prefix=["prlimit", "--nofile=256"])
    with contextlib.ExitStack() as stalled:
        for _ in range(100):
            with contextlib.suppress(ConnectionError):
                stalled.enter_context(collector.connect()).sendall(stream)
        collector.logs(cause)
        watched = collector.watch(server)
        assert collector.snapshot(watched.pid)["pid"] == watched.pid


def test_the_largest_process_goes_when_memory_runs_out(heapledger, collect, server):
    collector = collect("--max-memory", "1M")
    small, large = collector.watch(server), collector.watch(server)
    large.do("branch", 30_000)
    collector.logs(f"refused process {large.pid} .*--max-memory")
    assert collector.snapshot(small.pid)["pid"] == small.pid
    large.stop()
    collector.stop()
    [ledger] = collector.folder.glob(f"server.{large.pid}.*")
    assert any("--max-memory" in note for note in heapledger.json("report", ledger)["notes"])


def test_a_client_cannot_choose_where_its_ledger_goes(collect, tmp_path):
    collector = collect("--http", ":0")
    for stream, command in enumerate([b"../../escaped", b"..", b"/", b'a"\n\x1b[2J'], 1):
        with collector.connect() as client:
            client.sendall(GREETING + chunk(made_up_process(command), stream))
            wait_until(lambda: len(collector.ledgers()) == stream)
            assert "\x1b" not in collector.ask("top").out
    wait_until(lambda: r'resident_bytes{program="a\"\\x0a\\x1b[2J"}' in collector.metrics())
    for ledger in collector.stop():
        assert re.fullmatch(r"\w[\w.]*\.4242\.[0-9a-f]{16}\.ledger", ledger.name)
    assert len(list(tmp_path.rglob("*.ledger"))) == 4


@pytest.mark.parametrize("way", ["{}", "/usr/..{}", "/..{}", "/link"])
def test_a_client_cannot_have_a_file_read_by_naming_it(heapledger, collect, build, tmp_path, way):
    """It even knows the file's build ID. With that folder as the sysroot, the file is read."""
    private = build("int private_function(void) { return 1; }", "-shared", name="private.so")
    [address] = re.findall(r"(\w+) T private_function", output_of(["nm", private]))
    (tmp_path / "root").mkdir()
    (tmp_path / "root/link").symlink_to(private)
    for sysroot, path, expected in [("root", way.format(private), None),
                                    (".", "/private.so", "private_function")]:
        collector = collect("--sysroot", sysroot, folder=f"ledgers-{expected}")
        with collector.connect() as client:
            client.sendall(GREETING + chunk(made_up_process(
                module=path.encode(), build_id=bytes.fromhex(build_id_of(private)),
                offset=int(address, 16))))
        [ledger] = collector.stop()
        private.rename(tmp_path / "hidden")  # From the report, which may read what it likes.
        assert heapledger.processes(ledger)[0]["sites"][0]["frames"][0]["function"] == expected
        (tmp_path / "hidden").rename(private)


@pytest.mark.parametrize("mode", ["sample", "track", "full"])
def test_a_ledger_holds_no_heap_contents(heapledger, build, tmp_path, mode):
    """A bare preload's file is the stream itself, uncompressed."""
    program = build(r"""
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
          strcpy(malloc(64), "leaked-password");
          free(strcpy(malloc(64), "freed-password"));
          free(strcpy(malloc(16), "inside-password!OVERRUN"));
        }""", "-w", "-fno-builtin")
    execute([program], tmp_path, {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_MODE": mode,
                                  "HEAPLEDGER_SAMPLE_BYTES": 1,
                                  "HEAPLEDGER_OUTPUT": heapledger.ledger})
    assert heapledger.processes()[0]["findings"][0]["kind"] == "overflow"
    stream = heapledger.ledger.read_bytes()
    assert b"password" not in stream and (b"OVERRUN" in stream) == (mode == "full")


GROUP, ALICE, BOB, STRANGER, DAEMON = 61000, 61001, 61002, 61003, 61004


def as_user(uid):
    groups = "--clear-groups" if uid == STRANGER else f"--groups={GROUP}"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups]


def read_as(uid, collector, path):
    """The body, or the status if it is an error."""
    script = """import sys, urllib.request as web
try: sys.stdout.buffer.write(web.urlopen(sys.argv[1]).read())
except web.HTTPError as error: print(error.code, end="")"""
    return subprocess.run([*map(str, as_user(uid)), sys.executable, "-c", script,
                           collector.url + path], env=os.environ | {"no_proxy": "127.0.0.1"},
                          capture_output=True, check=True, timeout=60).stdout


@pytest.fixture
def public(heapledger, server):
    """The command, with a copy of it and of the server in a folder that every user can reach."""
    if execute([*as_user(ALICE), "true"]).status != 0:
        pytest.skip("needs the right to become other users")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o1777)
        for part, files in [("bin", [heapledger.command]), ("lib", [heapledger.library]),
                            (".", [server, server.parent / "libcache.so"])]:
            (folder / part).mkdir(exist_ok=True)
            for file in files:
                shutil.copy(file, folder / part)
        yield Heapledger(folder / "bin/heapledger", folder)


@pytest.mark.parametrize("address", ["unix:{}/s", "tcp:127.0.0.1:0"])
def test_a_group_shares_a_collector_but_not_its_processes(public, start, address):
    def start_there(command, **arguments):
        return start(command, cwd=public.folder, **arguments)

    collector = Collector(public, start_there, "--listen", address.format(public.folder),
                          "--group", GROUP, "--http", ":0", prefix=as_user(DAEMON))
    preload = [f"{name}={value}" for name, value in collector.env.items()]
    alices, bobs = [collector.watch(*as_user(uid), "env", *preload, "./server", LD_PRELOAD=None)
                    for uid in (ALICE, BOB)]
    alices.do("keep", 2)

    def ask(uid, verb, *words):
        return finish(start_there([*as_user(uid), public.command, verb, "--collector",
                                   collector.address, *words]))

    assert ask(ALICE, "set", "--pid", alices.pid, "--mode", "track").status == 0
    for words in (["set", "--mode", "sample"], ["snapshot", "-o", "bobs.ledger"], ["top"]):
        result = ask(BOB, *words, "--pid", alices.pid)
        assert result.status == 2 and "that you may control" in result.err
    listed = ask(BOB, "top").out
    assert f" {bobs.pid} " in listed and f" {alices.pid} " not in listed
    assert collector.snapshot(alices.pid)["mode"] == "track"
    if address.startswith("unix"):
        for uid in (ALICE, BOB):
            assert (b"keep_entry" in read_as(uid, collector, "/?all")) == (uid == ALICE)
            profile = gzip.decompress(read_as(uid, collector, "/debug/pprof/heap"))
            assert (b"keep_entry" in profile) == (uid == ALICE)
        assert read_as(STRANGER, collector, "/debug/pprof/heap") == b"403"
        assert "Permission denied" in ask(STRANGER, "top").err
        assert "keep_entry" in ask(ALICE, "top").out

    for ledger in collector.stop():
        assert re.search(f"from-uid({ALICE}|{BOB})", ledger.name)
        assert execute([*as_user(BOB), "cat", ledger]).status != 0


def test_a_scraper_that_is_listed_in_the_group_reads_profiles_only(public, start):
    scraper = pwd.getpwnam("nobody")
    collector = Collector(public, start, "--listen", f"unix:{public.folder}/s", "--group",
                          scraper.pw_gid, "--http", ":0")
    watched = collector.watch(public.folder / "server")
    watched.do("keep")
    collector.snapshot(watched.pid)
    assert b"keep_entry" in gzip.decompress(read_as(scraper.pw_uid, collector, "/debug/pprof/heap"))
    assert b"keep_entry" not in read_as(scraper.pw_uid, collector, "/?all")


@pytest.mark.parametrize("prefix", [[], [*as_user(DAEMON), *(
    f"--{kind}-caps=+sys_ptrace,+dac_read_search" for kind in ("inh", "ambient"))]],
    ids=["as root", "as the systemd unit"])
def test_a_process_in_another_mount_namespace_gets_its_own_names(public, start, prefix):
    """Under /usr/local, where it does not hand over its files and this host has none of them."""
    if execute([*prefix, "true"]).status != 0 or execute(["unshare", "-m", "true"]).status != 0:
        pytest.skip("needs the right to make a mount namespace and to pass on capabilities")
    collector = Collector(public, start, "--listen", f"unix:{public.folder}/s", prefix=prefix)
    preload = " ".join(f"{name}={value}" for name, value in collector.env.items())
    watched = collector.watch(
        "unshare", "--mount", "sh", "-c", f"cd {public.folder} && mount -t tmpfs x /usr/local && "
        f"cp server libcache.so /usr/local && {preload} exec /usr/local/server", LD_PRELOAD=None)
    watched.do("keep", 3)
    [site] = sites_in([collector.snapshot(watched.pid)], "keep_entry")
    assert site["frames"][0]["function"] == "cache_insert"
    assert site["frames"][0]["module"] == "/usr/local/libcache.so"


def test_asking_needs_the_token_too(collect, server):
    token = {"HEAPLEDGER_TOKEN": "sesame"}
    collector = collect("--listen", "tcp:127.0.0.1:0", env=token)
    words = ["set", "--pid", collector.watch(server, **token).pid, "--mode", "track"]
    refused = collector.ask(*words)
    assert refused.status == 2 and "HEAPLEDGER_TOKEN" in refused.err
    assert collector.ask(*words, env=token).status == 0
