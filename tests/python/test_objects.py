"""The heap pymalloc, which objects are lost, and who holds the others."""
import re
import sys

import pytest

from harness import execute, total
from pythons import every_python, include_flag, run_script, sites_at

EXTENSION = r"""
#include <Python.h>
static PyObject *forget(PyObject *self, PyObject *object) { Py_INCREF(object); Py_RETURN_NONE; }
static PyObject *describe(PyObject *self, PyObject *unused) {
  PyBytes_FromStringAndSize(NULL, 67);
  Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"forget", forget, METH_O},
                                {"describe", describe, METH_NOARGS}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "careless", NULL, -1, methods};
PyObject *PyInit_careless(void) {
  PyBytes_FromString("lost once, as it is imported");
  return PyModule_Create(&module);
}
"""

CLEAN = """
import asyncio, concurrent.futures, ctypes, dataclasses, decimal, functools, gc, json, logging, re
import sqlite3, ssl, subprocess, threading, time, typing, unittest, weakref, xml.dom.minidom
gc.disable()
@dataclasses.dataclass
class Node:
    links: list
@functools.lru_cache
def parse(text): return xml.dom.minidom.parseString(text)
def make_garbage():
    class Local(dict): pass
    node = Node([Local(a=bytearray(9000)), decimal.Decimal(3), (x for x in "ab")])
    node.links += [node, weakref.ref(node), lambda: node]
    try: 1 / 0
    except ZeroDivisionError as error: node.error = error
def work_for_ever():
    while True: json.dumps([{"k": str(n)} for n in range(100)]), time.sleep(0.001)
threading.Thread(target=work_for_ever, daemon=True).start()
for n in range(100): make_garbage(), parse(f"<a>{n}</a>"), re.compile(f"a{n}+")
with concurrent.futures.ThreadPoolExecutor(3) as pool: list(pool.map(str, range(99)))
asyncio.run(asyncio.sleep(0))
kinds = [int, str, Node([]), Node([]), Node([]), Node([]), Node([])]
sqlite3.connect(":memory:").execute("select 1").fetchall()
"""


def objects_at(processes, function):
    return [site for site in sites_at(processes, function) if site["heap"] == "pymalloc"]


@every_python
@pytest.mark.parametrize("arguments, frames", [([], 3), (["-Xdev"], 99), (["-Xtracemalloc=5"], 99)])
def test_objects_are_counted_exactly(heapledger, python, arguments, frames):
    run_script(heapledger, python, """
import os
def make(length): return b"x" * length
kept = [make(length) for length in range(2, 402)]
del kept[::2]
os._exit(0)
""", *arguments, options=[f"--max-frames={frames}"])
    processes = heapledger.processes(options=["--scope", "app"])
    assert {heap["coverage"] for heap in processes[0]["heaps"]} == {"complete"}
    sites = objects_at(processes, "make")
    extra = 24 if "-Xdev" in arguments else 0  # The debug allocator's.
    assert total(sites)[1] == 200
    assert total(sites)[0] - sum(length + 33 for length in range(3, 402, 2)) in (0, 200 * extra)


@every_python
def test_the_count_is_the_interpreters_own(heapledger, python):
    result = run_script(heapledger, python, """
import json, os, sys
rows = json.loads(json.dumps([{"id": n, "name": f"n{n}"} for n in range(30_000)]))
text = ""
for n in range(3000): text += "x"
sys._debugmallocstats()
os._exit(0)
""")
    in_use = sum(int(row) for row in re.findall(r"(?m)^ +\d+ +\d+ +\d+ +(\d+) +\d+$", result.err))
    [process] = heapledger.processes(options=["--scope", "unknown"])
    scopes = [scope for scope in process["scopes"] if scope["heap"] == "pymalloc"]
    assert in_use > 90_000 and abs(total(scopes)[1] - in_use) < 10


@every_python
def test_sample_mode_estimates_them(heapledger, python):
    run_script(heapledger, python, """
import os
def make(length): return b"x" * length
kept = [make(167) for _ in range(200_000)]
del kept[::2]
os._exit(0)
""", options=["--mode=sample", "--sample-bytes=20K"])
    sites = objects_at(heapledger.processes(), "make")
    assert total(sites)[0] == pytest.approx(100_000 * 200, rel=0.15)


@every_python
def test_other_profilers_work_beside_it(heapledger, python, tmp_path):
    result = run_script(heapledger, python, """
import cProfile, os, pstats, tracemalloc
def make(length): return b"x" * length
tracemalloc.start()
kept = [make(167) for _ in range(1000)]
print(tracemalloc.take_snapshot().statistics("lineno")[0])
tracemalloc.stop()
with cProfile.Profile() as profile: kept += [make(167) for _ in range(1000)]
print([row[0] for key, row in pstats.Stats(profile).stats.items() if key[2] == "make"], flush=True)
os._exit(0)
""")
    assert result.out == execute([python, "main.py"], tmp_path).out
    sites = objects_at(heapledger.processes(options=["--scope", "app"]), "make")
    assert total(sites)[0] == pytest.approx(2000 * 200, abs=1000)


@every_python
@pytest.mark.parametrize("allocator", [None, "malloc"])
@pytest.mark.parametrize("ending", ["", "import os; os._exit(0)"])
def test_a_clean_program_is_clean(heapledger, python, allocator, ending):
    run_script(heapledger, python, CLEAN + ending, env={"PYTHONMALLOC": allocator})
    result = heapledger("report", "--fail-on=leak,finding", heapledger.ledger)
    assert result.status == 0, result.out


@every_python
def test_a_forgotten_reference_is_a_leak(heapledger, build, python):
    build(EXTENSION, "-shared", "-fPIC", include_flag(python), name="careless.so")
    run_script(heapledger, python, """
import careless, weakref
class Model: pass
def make_weights(): return bytes(9000 - 33)
def load():
    model = Model()
    model.weights, model.itself = make_weights(), model
    return model
known = weakref.WeakSet()
for _ in range(50):
    model = load()
    known.add(model)
    careless.forget(model)
    load()
    careless.describe()
del model
""", options=["--fail-on=leak"], status=23)
    processes = heapledger.processes()
    weights = sites_at(processes, "make_weights")
    # The interpreter's lists of free objects still point to the last few that were used.
    assert total(weights) == [50 * 9000, 50] and total(weights, "indirectly_lost")[1] >= 47
    own = [site for site in processes[0]["sites"] if site["scope"] == "careless"
           and site["heap"] == "pymalloc" and site["frames"][1]["function"] == "describe"]
    assert total(own) == [50 * 100, 50] and total(own, "definitely_lost")[1] >= 47
    assert " B in careless (pymalloc" in heapledger("report", heapledger.ledger).out


@every_python
def test_a_pointer_back_from_native_memory_excuses_no_reference(heapledger, python):
    run_script(heapledger, python, """
import ctypes
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
class Tensor: pass
def forget():
    tensor = Tensor()
    tensor.storage = malloc(700)
    ctypes.c_void_p.from_address(tensor.storage).value = id(tensor)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tensor))
for _ in range(100): forget()
""")
    sites = objects_at(heapledger.processes(options=["--scope=app"]), "forget")
    assert total(sites, "definitely_lost")[1] + total(sites, "indirectly_lost")[1] >= 90


@every_python
def test_an_int_holds_the_block_that_it_points_to(heapledger, python):
    run_script(heapledger, python, """
import ctypes, os
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
def open_handle(): return malloc(700)
handles = [open_handle() for _ in range(30)]
os._exit(0)
""", options=["--fail-on=leak"])
    sites = sites_at(heapledger.processes(options=["--scope=app"]), "open_handle")
    [site] = [site for site in sites if total([site], "still_reachable") == [21_000, 30]]
    assert site["held_by"][0]["name"] == "handles"


@every_python
def test_what_an_import_loses_once_fails_no_gate(heapledger, build, python):
    build(EXTENSION, "-shared", "-fPIC", include_flag(python), name="careless.so")
    run_script(heapledger, python, "import careless", options=["--fail-on=leak"])
    own = [site for site in heapledger.processes()[0]["sites"] if site["scope"] == "careless"]
    assert total(own, "definitely_lost") == [28 + 33, 1]


@every_python
def test_holders_are_named_as_the_program_names_them(heapledger, python, tmp_path):
    (tmp_path / "store.py").write_text("class Cache:\n    entries = {}\n")
    run_script(heapledger, python, """
import store
class Logger:
    def __init__(self): self.history = []
def record(): return bytes(7000)
def entry(): return bytes(300)
def local(): return bytes(6000)
def closure():
    kept = []
    return lambda: kept.append(local())
logger, keep = Logger(), closure()
for number in range(200):
    logger.history.append(record())
    store.Cache.entries[number] = entry()
    keep()
""")
    processes = heapledger.processes(options=["--all-sites", "--scope", "app"])
    holders = {name: max(sites_at(processes, name), key=lambda site: total([site], "allocated"))
               ["held_by"] for name in ("record", "entry", "local")}
    assert (holders["record"][0]["kind"], holders["record"][0]["name"]) == (
        "global", "logger.history")
    assert holders["entry"][0]["name"] == "store.Cache.entries"
    assert holders["local"][-1]["name"] == "<lambda>"


def test_a_long_shutdown_hides_no_growth(heapledger):
    result = run_script(heapledger, sys.executable, """
import time
class Slow:
    def __del__(self, sleep=time.sleep):
        for _ in range(100): [str(n) for n in range(2000)], sleep(0.005)
slow, history = Slow(), []
for _ in range(150): history.append(bytes(100_000)), time.sleep(0.004)
""", options=["--fail-on=growth"], status=23, quiet=False)
    assert "held by `history`" in result.err


def test_imports_are_no_growth_unless_they_repeat(heapledger, tmp_path):
    for number in range(40):
        (tmp_path / f"part_{number}.py").write_text(
            "import sys, time\nfor _ in range(5):\n"
            "    sys.kept.append(bytes(100_000)), time.sleep(0.005)\n")
    start = "import importlib, sys\nsys.kept = []\n"
    run_script(heapledger, sys.executable, start + "for n in range(40): __import__(f'part_{n}')",
               options=["--fail-on=growth"])
    run_script(heapledger, sys.executable,
               start + "import part_0\nfor _ in range(40): importlib.reload(part_0)",
               options=["--fail-on=growth"], status=23)
