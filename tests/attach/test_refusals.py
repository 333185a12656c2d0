"""Each refusal names its cause and a remedy, doctor says the same, and the program goes on."""
import os
import shutil
import signal
import subprocess

import pytest

from attaching import NOBODY, build_server, serve
from harness import Heapledger, compile_text, execute, program_or_skip, require, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
WITHOUT_ADMIN = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]

# CALL ACTION PROGRAM...
FILTER = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
  int call = !strcmp(argv[1], "ptrace") ? SYS_ptrace : !strcmp(argv[1], "mincore") ? SYS_mincore
                                                                                 : SYS_memfd_create;
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K,
               *argv[2] == 'k' ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
  return execvp(argv[3], argv + 3);
}
"""


def assert_refused(heapledger, pid, *words, prefix=(), doctor_knows=True):
    result = execute([*prefix, heapledger.command, "attach", "--pid", pid, "--duration", 0],
                     heapledger.folder)
    assert result.status == 1 and all(word in result.err for word in words), result.err
    assert list(heapledger.folder.glob("*.ledger*")) == []
    if doctor_knows:
        doctor = execute([*prefix, heapledger.command, "doctor", "--pid", pid])
        said = " ".join(doctor.out.split())
        assert doctor.status == 1 and all(word in said for word in words), said


def assert_works(heapledger, pid, *options, prefix=()):
    for verb in (["doctor"], ["attach", "--duration", 0]):
        result = execute([*prefix, heapledger.command, *verb, "--pid", pid, *options],
                         heapledger.folder)
        assert result.status == 0, result.out + result.err


@pytest.fixture
def public(heapledger, public_folder):
    """The command where any user can run it."""
    for name in ("bin/heapledger", "lib/libheapledger.so"):
        (public_folder / name).parent.mkdir()
        shutil.copy(heapledger.command.parents[1] / name, public_folder / name)
    return Heapledger(public_folder / "bin/heapledger", public_folder)


def test_no_such_process(heapledger):
    assert_refused(heapledger, 1 << 23, "is no process", "container")


def test_a_static_program(build, heapledger, start):
    require("echo 'int main(){}' | cc -static -x c - -o /dev/null")
    program = start([build("#include <unistd.h>\nint main() { pause(); }", "-static")])
    assert_refused(heapledger, program.pid, "linked statically", "link it dynamically")


def test_a_musl_program(build, heapledger, start):
    compiler = program_or_skip("musl-gcc")
    program = start([build("#include <unistd.h>\nint main() { pause(); }", compiler=compiler)])
    assert_refused(heapledger, program.pid, "musl", "glibc")


def test_a_stopped_program(heapledger, server):
    server.child.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in open(f"/proc/{server.pid}/stat").read())
    assert_refused(heapledger, server.pid, "stopped", "kill -CONT")


def test_a_debugger(heapledger, server, start):
    tracer = start([program_or_skip("strace"), "-o", "/dev/null", "-p", server.pid])
    assert "attached" in tracer.stderr.readline()
    assert_refused(heapledger, server.pid, f"strace (pid {tracer.pid})", "detach")


def test_full_mode(heapledger, server):
    result = heapledger("attach", "--pid", server.pid, "--mode=full")
    assert result.status == 1 and "canaries" in result.err
    assert_works(heapledger, server.pid)


@needs_root
def test_another_user(public, server):
    assert_refused(public, server.pid, "another user", "sudo", prefix=NOBODY)


@needs_root
def test_a_missing_capability(public, start):
    server = serve(start, *NOBODY, build_server(public.folder))
    assert_refused(public, server.pid, "CAP_SYS_PTRACE", "--cap-add",
                   prefix=["setpriv", "--bounding-set=-sys_ptrace"])
    if not os.path.exists("/proc/sys/kernel/yama"):
        assert_works(public, server.pid, prefix=NOBODY)


def test_no_descriptors_to_spare(heapledger, server):
    subprocess.run(["prlimit", "--pid", str(server.pid), "--nofile=4:4"], check=True)
    assert_refused(heapledger, server.pid, "ulimit -n", doctor_knows=False)
    assert len(os.listdir(f"/proc/{server.pid}/fd")) == 3
    server.do("keep")


@pytest.fixture
def under(tmp_path):
    program = compile_text(FILTER, tmp_path / "filter")
    return lambda call, action: [program, call, action]


def test_a_filter_on_the_command(heapledger, server, under):
    assert_refused(heapledger, server.pid, "seccomp filter on this command",
                   prefix=under("ptrace", "refuse"))


@needs_root
@pytest.mark.parametrize("reader", ["root", "sibling", "stranger"])
def test_a_filter_that_would_kill_it(heapledger, start, tmp_path, under, reader):
    confine = under("memfd_create", "kill")
    server = serve(start, *confine, build_server(tmp_path))
    prefix = {"root": [], "sibling": confine, "stranger": WITHOUT_ADMIN}[reader]
    cause = "--trust-seccomp" if reader == "stranger" else "memfd_create"
    assert_refused(heapledger, server.pid, "seccomp filter", cause, prefix=prefix)
    server.do("keep")


@needs_root
def test_a_filter_that_refuses(heapledger, start, tmp_path, under):
    server = serve(start, *under("memfd_create", "refuse"), build_server(tmp_path))
    assert_refused(heapledger, server.pid, "memfd_create", "seccomp")
    server.do("keep")


@needs_root
@pytest.mark.parametrize("reader", ["root", "sibling", "stranger"])
def test_a_filter_like_systemds(heapledger, start, tmp_path, under, reader):
    confine = under("mincore", "kill")
    server = serve(start, *confine, build_server(tmp_path))
    prefix = {"root": [], "sibling": confine, "stranger": WITHOUT_ADMIN}[reader]
    assert_works(heapledger, server.pid, *["--trust-seccomp"] * (reader == "stranger"),
                 prefix=prefix)
    server.do("keep")
