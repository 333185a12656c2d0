"""heapledger on an emulated ARM board, with its ledgers analysed on this machine."""
import os
import shutil

import pytest

from attaching import build_busy
from board import BUILD, SYSROOT
from cases import MANIFESTS, System, check_case, needs_only_a_compiler
from harness import ROOT, newest_glibc_needed, output_of, sites_in, total
from programs import LEAKER, LOST

LIBRARY = BUILD / "lib/libheapledger.so"
COMMAND = BUILD / "bin/heapledger"
# One for each piece of machine-specific code.
QUICK_CASES = (
    "hosts/allocate-in-signal-frames", "hosts/jit-frames", "hosts/dlopen-deepbind",
    "hosts/fork-without-handlers", "leaks/held-by-thread-locals", "leaks/held-only-in-registers",
    "leaks/lost-by-exited-threads", "corruption/crash-signals", "corruption/new-then-free",
    "corruption/read-after-free-guard", "corruption/stack-overflow-in-thread",
    "leaks/fiber-inside-main", "gpu/through-get-proc-address")

# Its threads wait in calls that a signal handler would end, until the file `done` exists.
WAITERS = r"""
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>
int ends[2];
void *volatile sink;
void *in_poll(void *unused) { return (void *)(long)poll(&(struct pollfd){ends[0], POLLIN}, 1, -1); }
void *in_epoll(void *unused) {
  int set = epoll_create(1);
  epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN});
  return (void *)(long)epoll_wait(set, &(struct epoll_event){}, 1, -1);
}
void *in_sleep(void *unused) { exit(sleep(10000)); }
void *lose_block(void *unused) { sink = malloc(1001); return sink = NULL; }
int main(void) {
  pthread_t threads[4];
  void *(*ways[])(void *) = {in_poll, in_epoll, in_sleep, lose_block}, *results[2];
  pipe(ends);
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, ways[i], NULL);
  pthread_join(threads[3], NULL);
  usleep(500000);
  fclose(fopen("waiting", "w"));
  while (access("done", F_OK) != 0) usleep(100000);
  write(ends[1], "x", 1);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], &results[i]);
  printf("%ld %ld\n", (long)results[0], (long)results[1]);
}
"""
LIVE_SESSION = f"""
set -e
await() {{ until [ -e $1 ]; do busybox sleep 0.2; done; }}
export HEAPLEDGER_COLLECTOR=unix:/tmp/live.sock
{COMMAND} collect --dir collected & collector=$!
trap 'busybox touch done; kill $collector; wait' EXIT
await /tmp/live.sock
HEAPLEDGER_MODE=sample HEAPLEDGER_SAMPLE_BYTES=1 LD_PRELOAD={LIBRARY} ./main & program=$!
await waiting
for mode in track sample full; do
  {COMMAND} snapshot --pid $program --timeout 120 --scan -o live.ledger
  {COMMAND} set --pid $program --timeout 120 --mode $mode >&2
done
busybox touch done
wait $program
"""
ATTACH_SESSION = f"""
set -e
./busy "$@" & program=$!
trap 'kill -USR1 $program; wait $program' EXIT
busybox sleep 1
for delay in 02 04 06 08 10 13 16 20 25 30 40; do
  {COMMAND} attach --quiet --pid $program & busybox sleep 0.$delay
  kill -KILL $!
  wait $! || true
done
for mode in track sample track sample track; do
  {COMMAND} attach --quiet --pid $program --mode $mode --duration 0.3 -o last.ledger
done
"""


class WithCommand(System):
    machine = "aarch64"

    def __init__(self, heapledger, cross_compilers, board):
        super().__init__(heapledger, cross_compilers)
        self.board = board

    def execute(self, command, folder, env):
        (folder / "ledgers").mkdir()
        return self.board.execute(command, folder, env)

    def record(self, command, folder, env, options):
        return self.execute([COMMAND, "run", "--quiet", "-o", "ledgers/run.ledger", *options, "--",
                             *command], folder, env)

    def processes(self, folder, *options):
        return self.heapledger.processes(folder / "ledgers", ["--sysroot", SYSROOT, *options])


class WithPreload(WithCommand):
    def record(self, command, folder, env, options):
        flags = (option.removeprefix("--").split("=", 1) for option in options)
        settings = {"HEAPLEDGER_" + flag.upper().replace("-", "_"): value for flag, value in flags}
        return self.execute(command, folder, (env or {}) | settings | {
            "LD_PRELOAD": LIBRARY, "HEAPLEDGER_OUTPUT": "ledgers/%p.ledger"})


@pytest.fixture
def cross_build(cross_compilers, tmp_path):
    """cross_build(source, *flags) makes `main` for the board, and returns its folder."""
    def compile_text(source, *flags, compiler="cc"):
        folder = tmp_path / "on-board"
        folder.mkdir()
        output_of([compiler, "-g", "-x", compiler.replace("cc", "c"), "-", "-o", "main", *flags],
                  folder, env=cross_compilers, input=source)
        return folder
    return compile_text


@pytest.mark.parametrize("name", filter(needs_only_a_compiler, MANIFESTS))
def test_command_case(board, cross_compilers, heapledger, pytestconfig, name):
    check_case(name, WithCommand(heapledger, cross_compilers, board), pytestconfig)


@pytest.mark.parametrize("name", [name for name in QUICK_CASES
                                  if name in MANIFESTS or "CASES" not in os.environ])
def test_preload_case(board, cross_compilers, heapledger, pytestconfig, name):
    check_case(name, WithPreload(heapledger, cross_compilers, board), pytestconfig)


def test_the_board_has_the_pages_and_addresses_asked_for(board, cross_build):
    folder = cross_build(r"""
        #include <stdio.h>
        #include <unistd.h>
        int main(int argc) {
          printf("%dk-%d", getpagesize() / 1024, 64 - __builtin_clzl((unsigned long)&argc));
        }""")
    assert board.execute(["./main"], folder).out == board.kernel.name


def test_needs_no_glibc_newer_than_2_27(board):
    assert newest_glibc_needed(LIBRARY) <= (2, 27)


def test_a_sysroot_gives_the_names(board, cross_build, heapledger, tmp_path):
    folder = cross_build(LEAKER)
    board.execute(["./main"], folder, {"LD_PRELOAD": LIBRARY, "HEAPLEDGER_OUTPUT": "a.ledger"})
    copy = tmp_path / "copy" / folder.relative_to("/")
    copy.mkdir(parents=True)
    shutil.move(folder / "main", copy)
    assert sites_in(heapledger.processes(folder / "a.ledger"), "lose_block") == []
    [site] = sites_in(heapledger.processes(folder / "a.ledger", ["--sysroot=copy"]), "lose_block")
    assert total([site], "definitely_lost") == LOST and site["frames"][0]["line"] == 8


def test_command_doctor(board, tmp_path):
    result = board.execute([COMMAND, "doctor"], tmp_path)
    assert result.status == 0 and "from mimalloc, and its leak was found" in result.out


def test_command_scans_a_running_program_without_ending_its_waits(board, cross_build, heapledger):
    folder = cross_build(WAITERS, "-w")
    result = board.execute(["sh", "-c", LIVE_SESSION], folder)
    assert (result.status, result.out) == (0, "1 1\n"), result.err
    processes = heapledger.processes(folder / "live.ledger")
    assert total(sites_in(processes, "lose_block"), "definitely_lost") == LOST


@pytest.mark.parametrize("jobs", ["epoll churn sums loader threads signals sleep", "sums", "epoll",
                                  "sleep", "signals"])
def test_command_attaches_without_harm(board, cross_compilers, heapledger, tmp_path, jobs):
    build_busy(tmp_path, cross_compilers,
               flags=["-march=armv8.2-a+sve"] if "ARM64_SVE" in os.environ else [])
    result = board.execute(["sh", "-c", ATTACH_SESSION, "sh", *jobs.split()], tmp_path)
    assert (result.status, result.out) == (0, "ready\nunharmed\n"), result.err
    processes = heapledger.processes(tmp_path / "last.ledger", ["--all-sites"])
    assert (sites_in(processes, "churn") != []) == ("churn" in jobs)


@pytest.mark.parametrize("wait", ["sleep", "epoll", "futex"])
def test_command_attach_keeps_a_timeout(board, cross_compilers, tmp_path, wait):
    build_busy(tmp_path, cross_compilers, flags=[])
    result = board.execute(["sh", "-c", f"""WAIT_MS=12000 ./busy {wait} & busybox sleep 5
        {COMMAND} attach --quiet --pid $! --duration 0 && wait $!"""], tmp_path)
    assert (result.status, result.out) == (0, "ready\nunharmed\n"), result.err


def test_command_attach_names_yama(board, tmp_path):
    result = board.execute(["sh", "-c", f"""
        scope=/proc/sys/kernel/yama/ptrace_scope
        [ -e $scope ] || exit 77
        echo 1 >$scope
        echo nobody:x:9:9::/:/bin/sh >>/etc/passwd
        busybox su nobody -c 'busybox sleep 60 & {COMMAND} doctor --pid $!; kill $!'
        echo 0 >$scope"""], tmp_path)
    if result.status == 77:
        pytest.skip("this kernel lacks Yama")
    assert "Yama (kernel.yama.ptrace_scope is 1)" in " ".join(result.out.split()), result.err


@pytest.mark.parametrize("max_frames", [7, 128])
def test_unwinder_agrees_with_libgcc(board, cross_build, max_frames):
    folder = cross_build((ROOT / "tests/interposer/unusual_frames.cpp").read_text(), "-O2",
                         "-fno-builtin", compiler="c++")
    result = board.execute(["./main"], folder, {
        "LD_PRELOAD": BUILD / "tests/libunwinder_oracle.so", "ORACLE_RESULTS": "results",
        "HEAPLEDGER_MAX_FRAMES": max_frames})
    assert result.status == 0, result.err
    compared, different, deepest, known = map(int, (folder / "results").read_text().split())
    assert (different, deepest) == (0, max_frames), result.err
    assert compared > 10_000 and known > 0
