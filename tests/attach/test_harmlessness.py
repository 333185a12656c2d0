"""The program goes on as if nothing had happened."""
import random
import signal
import subprocess
import time

import pytest

from attaching import ALL_JOBS, Busy, attach_briefly, traces_in, wait_until_left
from harness import finish, kill_group, program_or_skip, wait_until

ALONE = ("churn", "sums", "loader", "forks", "signals", "epoll", "sleep")


@pytest.mark.parametrize("jobs", [ALL_JOBS, ("churn", "sums", "loader"),
                                  ("sleep", "forks-and-loads"), *zip(ALONE)], ids="+".join)
def test_rounds(busy, heapledger, pytestconfig, start, jobs):
    program = Busy(start, busy, *jobs)
    for round in range(pytestconfig.getoption("attach_rounds") or 4):
        attach_briefly(heapledger, program.pid, "--mode=" + ("track", "sample")[round % 2])
    program.assert_unharmed()


@pytest.mark.parametrize("wait", ["sleep", "poll", "select", "epoll", "futex"])
def test_a_wait_ends_when_it_would_have(busy, heapledger, start, wait):
    program = Busy(start, busy, wait, env={"WAIT_MS": 3000})
    time.sleep(1.2)
    for _ in range(2):
        attach_briefly(heapledger, program.pid)
    assert finish(program.child).out == "unharmed\n"


@pytest.mark.parametrize("jobs", [("sums",), ("sleep",), ("sums", "sums"), ("churn", "loader")],
                         ids="+".join)
def test_attach_may_be_killed_at_any_moment(busy, heapledger, pytestconfig, start, jobs):
    """strace kills it as it makes its Nth ptrace request."""
    strace = program_or_skip("strace")
    rounds = pytestconfig.getoption("attach_rounds")
    moments = [*range(3, 12), *random.Random(19).sample(range(12, 120), 8)]
    if rounds:
        moments = range(1, rounds + 1)
    for moment in moments:
        program = Busy(start, busy, *jobs, env={"WAIT_MS": 300 if jobs == ("sleep",) else 20})
        killed = start([strace, "-o", "/dev/null", "-e", "trace=ptrace", "-e",
                        f"inject=ptrace:signal=KILL:when={moment}", heapledger.command, "attach",
                        "--quiet", "--pid", program.pid, "--duration", 0])
        assert finish(killed).status in (0, 128 + signal.SIGKILL)
        wait_until_left(program.pid)
        attach_briefly(heapledger, program.pid)
        program.assert_unharmed()


def test_the_recording_ends_when_attach_is_killed(attach, heapledger, server):
    before = traces_in(server.pid)
    recording = attach(server.pid)
    second = heapledger("attach", "--pid", server.pid, "-o", "second.ledger")
    assert second.status == 1 and "another heapledger attach" in second.err
    kill_group(recording.child)
    wait_until(lambda: server.do("lose") or traces_in(server.pid) == before)
    assert heapledger.processes()[0]["end"]["how"] == "lost"


# Its only thread waits inside the loader, malloc or a handler until a byte comes.
UNSAFE = r"""
#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
void wait_here(int unused) { char byte; write(1, "in\n", 3); read(0, &byte, 1); }
int in_loader(struct dl_phdr_info *info, size_t size, void *data) { wait_here(0); return 1; }
ssize_t in_malloc(void *cookie, const char *text, size_t size) {
  static int calls;
  if (calls++ == 0) wait_here(0);
  return size;
}
int main(int argc, char **argv) {
  FILE *file = fopencookie(NULL, "w", (cookie_io_functions_t){.write = in_malloc});
  setbuf(file, NULL);
  signal(SIGUSR1, wait_here);
  if (*argv[1] == 'l') dl_iterate_phdr(in_loader, NULL);
  if (*argv[1] == 'm') malloc_info(0, file);
  if (*argv[1] == 'h') raise(SIGUSR1);
  getchar();
}
"""


@pytest.mark.parametrize("place", ["loader", "malloc", "handler"])
def test_a_thread_in_an_unsafe_place_is_waited_for(build, heapledger, start, place):
    program = start([build(UNSAFE, "-w"), place], stdin=subprocess.PIPE)
    assert program.stdout.readline() == "in\n"
    attaching = start([heapledger.command, "attach", "--pid", program.pid, "--duration", 0])
    time.sleep(1)
    assert "libheapledger" not in open(f"/proc/{program.pid}/maps").read()
    program.stdin.write("x")
    program.stdin.flush()
    assert finish(attaching).status == 0
    assert finish(program, "").status == 0
