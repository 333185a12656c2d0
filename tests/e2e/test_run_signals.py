"""Signals and job control through `heapledger run`, with and without a terminal."""
import fcntl
import os
import pty
import shlex
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from harness import finish, wait_until

# Prints the number of each signal that it gets. SIGRTMAX, which is delivered last, ends it.
LISTENER = r"""
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
  sigset_t set;
  siginfo_t info;
  sigfillset(&set);
  sigdelset(&set, SIGTSTP);
  sigprocmask(SIG_SETMASK, &set, NULL);
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("ready %d %d tty=%d.\n", getpid(), getppid(), tcgetpgrp(0) == getpgrp());
  for (;;) {
    if (sigwaitinfo(&set, &info) < 0) continue;
    if (info.si_signo == SIGRTMAX) return 6;
    printf("got %d.\n", info.si_signo);
  }
}
"""


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


class Terminal:
    def __init__(self, start, command, **arguments):
        self.master, slave = pty.openpty()
        os.set_blocking(self.master, False)
        self.text = ""
        self.child = start(command, stdin=slave, stdout=slave, stderr=slave, **arguments,
                           preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self):
        try:
            self.text += os.read(self.master, 65536).decode(errors="replace")
        except OSError:
            pass
        return self.text

    def expect(self, text):
        wait_until(lambda: text in self.read())

    def listener_pids(self):
        self.expect("tty=1.")
        return map(int, self.text.partition("ready ")[2].split()[:2])


def test_signals_sent_to_run_reach_the_program(heapledger, build, start):
    child = start(heapledger.run_line(build(LISTENER)))
    child.stdout.readline()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGWINCH):
        child.send_signal(number)
        assert child.stdout.readline() == f"got {int(number)}.\n"
    child.send_signal(signal.SIGRTMAX)
    assert finish(child).status == 6


def test_a_signal_to_its_own_group_arrives_once(heapledger, build):
    program = build(r"""
        #include <signal.h>
        #include <time.h>
        int main(void) {
          sigset_t set;
          int count = 0;
          sigemptyset(&set);
          sigaddset(&set, SIGRTMIN);
          sigprocmask(SIG_BLOCK, &set, NULL);
          kill(0, SIGRTMIN);
          while (sigtimedwait(&set, NULL, &(struct timespec){0, 200000000}) > 0) ++count;
          return count;
        }""")
    assert heapledger.run(program).status == 1


def test_a_program_stopped_and_continued_alone_does_not_strand_run(heapledger, start):
    child = start(heapledger.run_line("sh", "-c", "echo $$; kill -STOP $$; exit 4"))
    pid = int(child.stdout.readline())
    wait_until(lambda: state_of(pid) == "T")
    os.kill(pid, signal.SIGCONT)
    assert finish(child).status == 4


def test_ctrl_c_arrives_once(heapledger, build, start):
    terminal = Terminal(start, heapledger.run_line(build(LISTENER)))
    _, run = terminal.listener_pids()
    # With run held back, a second signal could not merge with the first.
    os.kill(run, signal.SIGSTOP)
    wait_until(lambda: state_of(run) == "T")
    terminal.type("\x03")
    terminal.expect("got 2.")
    os.kill(run, signal.SIGCONT)
    os.kill(run, signal.SIGRTMAX)
    assert terminal.child.wait(60) == 6
    assert terminal.read().count("got") == 1


def test_a_hang_up_ends_the_program_and_leaves_a_ledger(heapledger, start):
    terminal = Terminal(start, heapledger.run_line("sh", "-c", "echo ready; exec sleep 100"))
    terminal.expect("ready")
    os.close(terminal.master)
    assert terminal.child.wait(60) == 128 + signal.SIGHUP


def test_ctrl_z_and_fg_work_in_a_shell(heapledger, build, start):
    terminal = Terminal(start, ["bash", "--norc", "-i"], env={"HISTFILE": "", "TERM": "dumb"})
    terminal.type(shlex.join(map(str, heapledger.run_line(build(LISTENER)))) + "\n")
    program, run = terminal.listener_pids()
    terminal.type("\x1a")
    terminal.expect("Stopped")
    assert (state_of(program), state_of(run)) == ("T", "T")
    terminal.type("fg; echo status=$?\n")
    terminal.expect(f"got {int(signal.SIGCONT)}.")
    os.kill(run, signal.SIGRTMAX)
    terminal.expect("status=6")
    assert terminal.text.count("got") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_the_wait_for_descendants(heapledger, start, number):
    child = start(heapledger.run_line("sh", "-c", "sleep 1000 & echo $$",
                                      options=["--linger=1000"]), stderr=subprocess.DEVNULL)
    pid = int(child.stdout.readline())
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
    child.send_signal(number)
    assert child.wait(60) == 0
