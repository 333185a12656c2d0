"""Programs to attach to, and the command as a test uses it."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from collecting import CACHE, SERVER, Server
from harness import ROOT, compile_text, finish, output_of, wait_until

BUSY = ROOT / "tests/attach/programs/busy.cpp"
PLUGIN = r"""
#include <stdlib.h>
#include <string.h>
int plugin_work(void) { char *text = strdup("42"); int n = atoi(text); free(text); return n; }
"""
ALL_JOBS = ("epoll", "churn", "churn", "sums", "loader", "forks", "threads", "signals", "sleep",
            "poll", "select", "futex")
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def build_busy(folder, env=None, flags=("-march=native",)):
    output_of(["c++", "-std=c++17", "-O2", "-g", "-pthread", *flags, BUSY, "-o", "busy", "-ldl"],
              folder, env=env)
    output_of(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "plugin.so"], folder, env=env,
              input=PLUGIN)
    return folder / "busy"


def skip_unless_tracing_is_allowed():
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if os.geteuid() != 0 and yama.exists() and yama.read_text() != "0\n":
        pytest.skip("needs root, or kernel.yama.ptrace_scope=0")


class Busy:
    def __init__(self, start, program, *jobs, env=None):
        self.child = start([program, *jobs], cwd=program.parent, env=env)
        self.pid = self.child.pid
        assert self.child.stdout.readline() == "ready\n"

    def assert_unharmed(self):
        self.child.send_signal(signal.SIGUSR1)
        result = finish(self.child)
        assert (result.status, result.out) == (0, "unharmed\n"), result.err


def build_server(folder, *flags):
    cache = compile_text(CACHE, folder / "libcache.so", ["-shared", "-fPIC"])
    return compile_text(SERVER, folder / "server", [cache, "-pthread", *flags])


def serve(start, *command, **more):
    return Server(start(command, stdin=subprocess.PIPE, **more))


class Attached:
    """A recording that lasts until `stop`."""

    def __init__(self, heapledger, start, pid, *options, prefix=(), env=None):
        self.heapledger = heapledger
        ledger = [] if "--collector" in options else ["-o", heapledger.ledger]
        self.child = start([*prefix, heapledger.command, "attach", "--pid", pid, *ledger, *options],
                           env=env)
        self.greeting = self.child.stderr.readline()
        assert "until Ctrl-C" in self.greeting, self.greeting

    def wait(self):
        self.result = finish(self.child)
        self.text = " ".join(self.result.out.split())
        return self.result

    def stop(self):
        """Returns the process of the report."""
        self.child.send_signal(signal.SIGINT)
        assert self.wait().status == 0, self.result.err
        [process] = self.heapledger.processes(options=["--all-sites"])
        return process


def attach_briefly(heapledger, pid, *options, duration=0):
    result = heapledger("attach", "--quiet", "--pid", pid, "--duration", duration, "-o",
                        heapledger.ledger, *options)
    assert (result.status, result.err) == (0, "")


def traces_in(pid):
    """What a recording must not leave behind, of a process that has few threads of its own."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {"descriptors": sorted(os.listdir(f"/proc/{pid}/fd")),
            "status": [line for line in lines if line.startswith(("Threads", "SigCgt", "SigBlk"))]}


def has_our_threads(pid):
    def name_of(thread):
        try:
            return (thread / "comm").read_text()
        except OSError:
            return ""
    return any(name_of(thread) == "heapledger\n" for thread in Path(f"/proc/{pid}/task").iterdir())


def wait_until_left(pid):
    wait_until(lambda: not has_our_threads(pid))
