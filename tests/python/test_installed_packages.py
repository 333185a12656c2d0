"""Installed packages as scopes, in reports, options and diffs."""
import json
import sys

import pytest

from harness import ROOT, compile_text, output_of, pprof_program, total
from pythons import environment, run_script, sites_at

NATIVE = "#include <stdlib.h>\nvoid *decode(long size) { return malloc(size); }"
PACKAGE = """
import ctypes, os
native = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_codec.so"))
cache = []
def load(size): native.decode(size)
def remember(): cache.append(bytes(50_000))
"""
MAIN = """
import imaging, os
def read_images():
    for _ in range(10): imaging.load({size})
read_images()
imaging.remember()
os._exit(0)
"""


def install(prefix, version, record="pip", blank_lines=0):
    """Returns the environment in which `import imaging` finds the package Fast_Imaging."""
    folder = prefix / "lib/python3/site-packages"
    (folder / "imaging").mkdir(parents=True)
    (folder / "imaging/__init__.py").write_text("\n" * blank_lines + PACKAGE)
    compile_text(NATIVE, folder / "imaging/_codec.so", ["-shared", "-fPIC"])
    files = ["imaging/__init__.py", "imaging/_codec.so"]
    if record == "pip":
        (folder / f"Fast_Imaging-{version}.dist-info").mkdir()
        (folder / f"Fast_Imaging-{version}.dist-info/RECORD").write_text(
            "".join(f"{file},sha256=x,1\r\n" for file in files))
    if record == "conda":
        (prefix / "conda-meta").mkdir()
        (prefix / f"conda-meta/fast-imaging-{version}-h0_1.json").write_text(
            json.dumps({"files": [f"lib/python3/site-packages/{file}" for file in files]}))
    return {"PYTHONPATH": folder}


@pytest.fixture
def recorded(heapledger, tmp_path):
    run_script(heapledger, sys.executable, MAIN.format(size=1000),
               env=install(tmp_path / "env", "1.0"))
    return heapledger


@pytest.mark.parametrize("record, name, version", [
    ("pip", "fast-imaging", "2.1"), ("conda", "fast-imaging", "2.1"), (None, "imaging", None)])
def test_a_package_owns_its_native_and_its_python_code(heapledger, tmp_path, record, name, version):
    run_script(heapledger, sys.executable, MAIN.format(size=1000),
               env=install(tmp_path / "env", "2.1", record))
    (tmp_path / "env").rename(tmp_path / "gone")
    [process] = processes = heapledger.processes(options=["--scope", name])
    lost = max(sites_at(processes, "load"), key=lambda site: total([site]))
    kept = max(sites_at(processes, "remember"), key=lambda site: total([site]))
    assert (total([lost], "definitely_lost"), lost["chain"][:2]) == ([10_000, 10], [name, "app"])
    assert (total([kept], "still_reachable"), kept["scope"]) == ([50_033, 1], name)
    assert [package.get("version") for package in process["packages"]
            if package["name"] == name] == [version]


def test_the_names_of_libraries_still_select_their_sites(recorded, tmp_path):
    for name, function in [("_codec", "load"), ("Python", "remember")]:
        assert sites_at(recorded.processes(options=["--scope", name]), function)
    assert not [site for site in sites_at(recorded.processes(options=["--scope", "_codec"]),
                                          "remember")]
    statuses = [recorded("report", "--budget", f"_codec={size}", recorded.ledger).status
                for size in (9_999, 10_000)]
    assert statuses == [23, 0]


@pytest.mark.parametrize("rule", [
    "scope:_codec", "scope:fast-imaging", "leak:read_images", "leak:imaging/__init__.py",
    "{\nname\nMemcheck:Leak\nfun:malloc\nfun:decode\n...\nfun:_PyEval_EvalFrameDefault\n"
    "fun:PyEval_EvalCode\n}"])
def test_suppressions(recorded, tmp_path, rule):
    (tmp_path / "rules").write_text(rule)
    gate = ["report", "--fail-on=leak", recorded.ledger]
    assert (recorded(*gate).status, recorded(*gate, "--suppressions=rules").status) == (23, 0)


def test_generated_suppressions_outlive_an_upgrade(recorded, tmp_path):
    recorded("report", "--generate-suppressions=rules", recorded.ledger)
    run_script(recorded, sys.executable, "\n\n" + MAIN.format(size=1000),
               env=install(tmp_path / "other", "1.1", blank_lines=7),
               options=["--suppressions=rules", "--fail-on=leak"])


def test_a_diff_names_the_package_and_matches_lines_that_moved(recorded, tmp_path):
    old = recorded.ledger.rename(tmp_path / "old.ledger")
    run_script(recorded, sys.executable, "\n\n" + MAIN.format(size=3000),
               env=install(tmp_path / "other", "1.1", blank_lines=7))
    diff = recorded.json("diff", old, recorded.ledger)
    changed = [(site["change"], total([site], "new")[0] - total([site], "old")[0])
               for site in diff["sites"] if site["scope"] == "fast-imaging"
               and site["heap"] == "malloc" and site["change"] != "same"]
    assert changed == [("grew", 20_000)]
    words = " ".join(recorded("diff", old, recorded.ledger).out.split())
    assert "fast-imaging 1.0 -> 1.1" in words


@pytest.mark.parametrize("format", ["folded", "html", "pprof"])
def test_every_format_has_the_python_frames(recorded, tmp_path, format):
    result = recorded("report", "--format", format, "--out", "out", recorded.ledger)
    assert result.status == 0, result.err
    text = (tmp_path / "out").read_bytes()
    if format == "pprof":
        text = output_of([pprof_program(), "-traces", "-lines", "out"], tmp_path).encode()
        assert b"main.py:4" in text
    assert b"read_images" in text


def test_numpy_owns_the_arrays_that_a_list_keeps(heapledger):
    result = run_script(heapledger, environment("ml"), """
import time, numpy
history = []
for _ in range(400):
    history.append(numpy.ones(50_000))
    time.sleep(0.004)
""", quiet=False, options=["--fail-on=growth"], status=23)
    words = " ".join(result.err.split())
    assert "/s in NumPy" in words and "> <module> main.py:5" in words
    assert "held by `history`" in words


def test_h5py_loses_integers(heapledger):
    result = run_script(heapledger, environment("h5py"), """
import io, h5py
with h5py.File(io.BytesIO(), "w") as store:
    store.attrs["answer"] = 42
    for _ in range(20_000): store.attrs["answer"]
""", quiet=False, options=["--fail-on=leak"], status=23)
    assert "Lost: 3.05 MiB in h5py (pymalloc heap)." in " ".join(result.err.split())


def test_the_workers_of_a_data_loader_are_clean(heapledger):
    run_script(heapledger, environment("ml"), """
import torch
rows = torch.utils.data.TensorDataset(torch.randn(2000, 8))
for batch in torch.utils.data.DataLoader(rows, batch_size=16, num_workers=2): batch[0].sum()
""", options=["--mode=track", "--fail-on=leak=1K,finding"], quiet=False)


def test_a_training_loop_is_clean(heapledger):
    result = heapledger.run(environment("ml"), ROOT / "bench/workloads/train.py", 200, quiet=False,
                            options=["--fail-on=leak=4K,growth,finding"])
    assert result.status == 0, result.err
