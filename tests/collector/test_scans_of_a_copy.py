"""A large process is scanned in a forked copy, which must see all and disturb nothing."""
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import finish, sites_in, total, wait_until

# Keeps a block each through memory that a fork shares, drops and wipes, and loses one. For each
# line of input it says what it can tell of children, or it execs itself to do so.
PROGRAM = r"""
    #define _GNU_SOURCE
    #include <errno.h>
    #include <fcntl.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/resource.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void *list, **shared;
    volatile int signals;
    void count(int number) { signals += number == SIGCHLD; }
    void **keep_through(int flags, int advice) {
      void **page = mmap(0, 4096, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
      if (madvise(page, 4096, advice)) exit(3);
      *page = malloc(100);
      return page;
    }
    void lose(void) { *(void *volatile *)malloc(77) = 0; }
    void wipe_stack(void) { volatile char bytes[8192] = {0}; }
    int main(int argc, char **argv) {
      sigaction(SIGCHLD, &(struct sigaction){.sa_handler = count, .sa_flags = SA_NOCLDSTOP}, 0);
      if (argc == 1) {
        for (long i = 0; i < 1500000; i++) {
          void **block = malloc(32);
          *block = list;
          list = block;
        }
        shared = keep_through(MAP_SHARED, MADV_NORMAL);
        keep_through(MAP_PRIVATE, MADV_DONTFORK);
        keep_through(MAP_PRIVATE, MADV_WIPEONFORK);
        lose();
        wipe_stack();
      }
      if (getenv("FLAGGED")) { int ends[2]; pipe2(ends, O_DIRECT); }
      puts("ready");
      for (char line[16]; fflush(stdout), fgets(line, sizeof line, stdin);) {
        if (!strcmp(line, "exec\n")) execl(argv[0], argv[0], "again", NULL);
        if (!strcmp(line, "move\n")) { *(void **)list = 0; *shared = 0; }
        struct rusage usage;
        getrusage(RUSAGE_CHILDREN, &usage);
        int none = waitpid(-1, 0, WNOHANG | (argc > 1 ? __WALL : 0)) < 0 && errno == ECHILD;
        printf("signals=%d children=%d copied=%d\n", signals, !none, usage.ru_maxrss != 0);
      }
    }"""


class Scanned:
    def __init__(self, heapledger, collector, program):
        self.heapledger, self.collector, self.program = heapledger, collector, program
        assert program.stdout.readline() == "ready\n"

    def say(self, line):
        print(line, file=self.program.stdin, flush=True)
        return self.program.stdout.readline().strip()

    def scan(self):
        return self.collector.ask("snapshot", "--pid", self.program.pid, "--scan", "-o",
                                  self.heapledger.ledger)

    def copies(self):
        tasks = Path(f"/proc/{self.program.pid}/task")
        return [int(pid) for file in tasks.glob("*/children") for pid in file.read_text().split()]


@pytest.fixture
def large(heapledger, collect, build, start):
    def make(**env):
        collector = collect()
        return Scanned(heapledger, collector, start(
            [build(PROGRAM, "-w", "-O0")], env=collector.env | {"HEAPLEDGER_MODE": "track"} | env,
            stdin=subprocess.PIPE))
    return make


@pytest.fixture
def stopped_copy(large):
    """Gives the process, its copy, and the scan's future result."""
    process = large()
    with ThreadPoolExecutor() as pool:
        scan = pool.submit(process.scan)
        wait_until(process.copies)
        [copy] = process.copies()
        wait_until(lambda: Path(f"/proc/{copy}/oom_score_adj").read_text() == "1000\n")
        os.kill(copy, signal.SIGSTOP)
        yield process, copy, scan
        process.program.kill()


def assert_only_one_is_lost(heapledger):
    processes = heapledger.processes()
    assert total(sites_in(processes, "keep_through"), "still_reachable") == [300, 3]
    assert processes[0]["totals"]["definitely_lost"] == {"bytes": 77, "blocks": 1}
    assert "held by the global `list`" in heapledger("report", heapledger.ledger).out


@pytest.mark.parametrize("env, copied", [({}, 1), ({"FLAGGED": "as for direct transfers"}, 0)])
def test_the_result_is_the_same_with_a_copy_and_without(heapledger, large, env, copied):
    process = large(**env)
    assert process.scan().status == 0
    assert_only_one_is_lost(heapledger)
    assert process.say("") == f"signals=0 children=0 copied={copied}"


def test_the_program_runs_on_and_the_copy_sees_the_moment_of_the_fork(heapledger, stopped_copy):
    process, copy, scan = stopped_copy
    assert process.say("move") == "signals=0 children=0 copied=0"
    for file in Path(f"/proc/{copy}/fd").iterdir():
        assert os.readlink(file).startswith("/proc/")
    os.kill(copy, signal.SIGCONT)
    assert scan.result().status == 0
    assert_only_one_is_lost(heapledger)


def test_a_killed_copy_fails_the_scan_and_nothing_else(stopped_copy):
    process, copy, scan = stopped_copy
    os.kill(copy, signal.SIGKILL)
    assert scan.result().status == 2 and "was killed" in scan.result().err
    assert process.say("") == "signals=0 children=0 copied=1"


@pytest.mark.parametrize("ending", ["exec", "exit", "kill"])
def test_the_copy_does_not_outlive_the_program(stopped_copy, ending):
    process, copy, scan = stopped_copy
    if ending == "exec":
        assert process.say("exec") == "ready"
        assert process.say("") == "signals=0 children=0 copied=1"
    elif ending == "exit":
        assert finish(process.program, "").status == 0
    else:
        process.program.kill()
    assert scan.result().status == 2
    wait_until(lambda: is_gone(copy))


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_a_copy_names_python_variables(heapledger, collect, start):
    collector = collect()
    script = "seen = [bytes(1000) for _ in range(100_000)]; print('ready', flush=True); input()"
    program = start([sys.executable, "-c", script], env=collector.env, stdin=subprocess.PIPE)
    assert Scanned(heapledger, collector, program).scan().status == 0
    assert "`seen`" in heapledger("report", heapledger.ledger).out
