"""Python's frames in stacks."""
import collections
import itertools
import json
import re
import sys

import pytest

from harness import ROOT, findings_of, names, output_of, sites_in, total
from pythons import (OTHERS, PROGRAMS, ask, environment, every_python, include_flag, python_frames,
                     run_script, sites_at)

MALLOC = "import ctypes\nlibc = ctypes.CDLL(None)\nlibc.malloc.restype = ctypes.c_void_p\n"

# LIBRARY SCRIPT LIVES: loads the interpreter late, and runs the script in each of its lives.
EMBEDDER = r"""
#include <dlfcn.h>
#include <stdlib.h>
#define CALL(name) ((int (*)())dlsym(python, name))
void run_plugin(void *python, const char *script) {
  CALL("Py_Initialize")();
  if (CALL("PyRun_SimpleString")(script) != 0 || CALL("Py_FinalizeEx")() != 0) exit(1);
}
int main(int argc, char **argv) {
  void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
  for (int life = 0; life < atoi(argv[3]); life++) run_plugin(python, argv[2]);
}
"""


@pytest.mark.parametrize("version", OTHERS)
def test_the_second_tier_has(version):
    assert ask(environment(version), "sysconfig.get_python_version()") == version


@every_python
def test_the_layout_is_that_of_the_headers(python, build):
    row, *constants = output_of(
        [build((PROGRAMS / "layout.c").read_text(), include_flag(python))]).splitlines()
    ours = (ROOT / "interposer/python/layout.h").read_text()
    [our_row] = re.findall(rf"(?ms)^    {{{row.split()[0]},.*?(?=^    {{|^}})", ours)
    assert re.findall(r"[1-9]\d*", our_row) == re.findall(r"[1-9]\d*", row)
    assert [line for line in constants if line.replace(" ", " = ") + ";" not in ours] == []


def as_reported(callers):
    """The import system's frames are one, without a line."""
    frames = [("<frozen importlib._bootstrap>", "<import>", None) if "importlib._boot" in file
              else (file, function, line) for file, function, line in callers]
    return tuple(frame for is_import, run in itertools.groupby(frames, lambda f: f[2] is None)
                 for frame in (list(run)[:1] if is_import else run))


@every_python
@pytest.mark.parametrize("seed", [1, 2])
def test_stacks_agree_with_traceback(heapledger, python, seed):
    program = PROGRAMS / "seeded_stacks.py"
    result = heapledger.run(python, "-B", program, seed, 150,
                            options=["--mode=track", "--max-frames=400"])
    assert result.status == 0, result.err
    processes = heapledger.processes(options=["--scope", "app"])
    source = program.read_text().splitlines()
    for heap, text in [("malloc", "    libc.malloc(size)"),
                       ("pymalloc", '    small = b"x" * length')]:
        expected, found = collections.Counter(), collections.Counter()
        for call in json.loads(result.out):
            expected[as_reported(call["callers"])] += call[heap]
        for site in sites_at(processes, "leaf", source.index(text) + 1):
            # ctypes makes objects of its own on that line.
            if site["heap"] == heap and (heap != "malloc" or names(site["frames"], "ffi_call")):
                found[tuple((frame["file"], frame["function"], frame["line"])
                            for frame in site["frames"] if frame.get("language") == "python")[1:]
                      ] += site["outstanding"]["bytes"]
        assert len(expected) > 80 and found == expected


@every_python
@pytest.mark.parametrize("mode", ["full", "sample"])
def test_native_frames_stand_between_the_python_ones(heapledger, build, python, mode):
    build("void inner(void (*f)(void)) { f(); }\nvoid outer(void (*f)(void)) { inner(f); }",
          "-shared", "-fPIC", name="libengine.so")
    run_script(heapledger, python, MALLOC + """
engine = ctypes.CDLL("./libengine.so")
def on_result(): libc.malloc(9_000_000)
def on_start(): engine.inner(ctypes.CFUNCTYPE(None)(on_result))
def infer(): engine.outer(ctypes.CFUNCTYPE(None)(on_start))
infer()
""", options=[f"--mode={mode}"])
    site = max(sites_at(heapledger.processes(), "on_result"), key=lambda site: total([site]))
    wanted = ["on_result", "inner", "on_start", "inner", "outer", "infer", "<module>"]
    assert [frame["function"] for frame in site["frames"] if frame["function"] in wanted] == wanted
    assert not names(site["frames"], "PyEval_EvalFrame")
    assert {"language": "python", "module": None, "offset": None, "line": 6}.items() <= next(
        frame for frame in site["frames"] if frame["function"] == "on_result").items()


@every_python
def test_workers_have_their_own_lines(heapledger, python):
    run_script(heapledger, python, MALLOC + """
import multiprocessing
def work(size): libc.malloc(size)
if __name__ == "__main__":
    for size, method in enumerate(["fork", "spawn", "forkserver"], 70_001):
        worker = multiprocessing.get_context(method).Process(target=work, args=[size])
        worker.start()
        worker.join()
""")
    lost = [total(sites_at([process], "work", 6), "definitely_lost")[0]
            for process in heapledger.processes(options=["--scope", "app"])]
    assert [size for size in lost if size] == [70_001, 70_002, 70_003]


@every_python
def test_findings_and_crashes_mark_the_users_line(heapledger, python):
    result = run_script(heapledger, python, MALLOC + """
def make(): return libc.malloc(24)
def finish(block): libc.free(ctypes.c_void_p(block))
def crash(): ctypes.string_at(8, 8)
block = make()
ctypes.memset(block, 1, 25)
finish(block)
crash()
""", status=139, quiet=False, options=["--on-error=continue"])
    overflow, crash = findings_of(heapledger.processes(options=["--scope", "unknown"]))
    assert python_frames(overflow["allocated"]) == [("main.py", "make", 5),
                                                    ("main.py", "<module>", 8)]
    assert python_frames(overflow["noticed_in"])[0] == ("main.py", "finish", 6)
    assert python_frames(crash["accessed"])[1:] == [("main.py", "crash", 7),
                                                    ("main.py", "<module>", 11)]
    assert re.search(r"> make +main.py:5", result.err), result.err
    assert re.search(r"> crash +main.py:7", result.err), result.err


@every_python
def test_pinpoint_names_the_line_that_overruns(heapledger, python):
    run_script(heapledger, python, MALLOC + """
def fill(block): ctypes.memset(block, 1, 48)
block = libc.malloc(32)
fill(block)
libc.free(ctypes.c_void_p(block))
""", options=["--pinpoint", "--on-error=continue"])
    [overflow] = findings_of(heapledger.processes(options=["--scope", "unknown"]))
    assert python_frames(overflow["accessed"])[0] == ("main.py", "fill", 5)


@every_python
@pytest.mark.parametrize("lives", [1, 3])
def test_an_interpreter_that_is_loaded_late(heapledger, build, python, lives):
    library = ask(python, "sysconfig.get_config_var('LIBDIR') + '/libpython' + "
                          "sysconfig.get_python_version() + '.so'")
    script = "def allocate(): return bytes(77_777), bytes(111)\nallocate()"
    result = heapledger.run(build(EMBEDDER), library, script, lives,
                            env={"PYTHONHOME": ask(python, "sys.prefix")},
                            options=["--fail-on=leak,finding"])
    assert result.status == 0, heapledger("report", heapledger.ledger).out
    sites = sites_at(heapledger.processes(options=["--all-sites", "--scope", "app"]), "allocate")
    for heap, size in [("malloc", 77_777 + 33), ("pymalloc", 111 + 33)]:
        [site] = [site for site in sites
                  if site["heap"] == heap and site["allocated"]["bytes"] >= lives * size]
        assert names(site["frames"], "run_plugin")


def test_interpreters_that_run_side_by_side(heapledger):
    run_script(heapledger, environment("3.14"), """
from concurrent.futures import InterpreterPoolExecutor
SCRIPT = "def make(): return b'x' * 267 + bytes(100)\\nfor _ in range(50_000): make()"
with InterpreterPoolExecutor(3) as pool:
    for task in [pool.submit(exec, SCRIPT, {}) for _ in range(3)]: task.result()
""", options=["--fail-on=leak,finding"])
    sites = sites_at(heapledger.processes(options=["--all-sites", "--scope", "app"]), "make")
    assert total(sites, "allocated")[0] == pytest.approx(150_000 * (133 + 400), rel=0.001)


def test_greenlets(heapledger):
    run_script(heapledger, environment("greenlet"), MALLOC + """
import greenlet
def pause(depth): return pause(depth - 1) if depth else greenlet.getcurrent().parent.switch()
def even():
    while True: pause(3), libc.malloc(1000)
def odd():
    while True: pause(9), libc.malloc(3000)
tasks = [greenlet.greenlet(task) for task in [even, odd] * 10]
for _ in range(501):
    for task in tasks: task.switch()
""")
    processes = heapledger.processes(options=["--scope", "app"])
    for function, size in [("even", 1000), ("odd", 3000)]:
        assert total(sites_in([{"sites": sites_at(processes, function)}], "ffi_call")) == [
            5000 * size, 5000]


@pytest.mark.parametrize("version, reason", [("3.8", "is unknown"), ("3.14t", "is free-threaded")])
def test_another_build_gets_native_stacks_and_a_note(heapledger, version, reason):
    run_script(heapledger, environment(version), MALLOC + "libc.malloc(12_345)")
    report = heapledger.json("report", heapledger.ledger)
    assert any(reason in note for note in report["notes"])
    assert names(sites_in(report["processes"], "ffi_call")[0]["frames"], "PyEval_EvalFrame")


def test_doctor_warns_of_a_free_threaded_build(heapledger):
    assert "is free-threaded" in heapledger("doctor", environment("3.14t")).out


def test_it_can_be_switched_off(heapledger):
    run_script(heapledger, sys.executable, MALLOC + "libc.malloc(12_345)", options=["--python=off"])
    [process] = heapledger.processes()
    assert total(sites_in([process], "ffi_call")) == [12_345, 1]
    assert [site for site in process["sites"]
            if site["heap"] == "pymalloc" or python_frames(site["frames"])] == []
