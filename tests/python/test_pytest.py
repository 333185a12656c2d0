"""A test suite under the gates, with the plugin."""
import sys

import pytest

from harness import execute

CLEAN = """
import json, logging, pytest
@pytest.fixture
def row(): return {"numbers": list(range(100))}
@pytest.mark.parametrize("number", range(%d))
def test_round_trip(row, number, caplog, capsys, monkeypatch):
    monkeypatch.setenv("NUMBER", str(number))
    logging.warning("row %%d", number), print(number)
    assert json.loads(json.dumps(row)) == row
    with pytest.raises(ValueError): int("x")
"""
CARELESS = """
import ctypes
malloc, registry = ctypes.CDLL(None).malloc, []
def convert(size): malloc(size)
@pytest.mark.parametrize("size", [4000, 9000])
def test_convert(size): convert(size)
def test_register(): registry.append(bytes(5_000_000))
def test_last(): pass
"""


@pytest.fixture
def run_suite(heapledger, tmp_path):
    def run(text, *options):
        (tmp_path / "test_it.py").write_text(text)
        return heapledger.run(sys.executable, "-m", "pytest", "-q", "-p", "heapledger_pytest",
                              quiet=False, options=options, env=with_plugin(heapledger))
    return run


def with_plugin(heapledger):
    return {"PYTHONPATH": heapledger.command.parents[1] / "share/heapledger"}


def test_a_clean_suite_needs_no_suppressions(run_suite):
    result = run_suite(CLEAN % 1500, "--fail-on=leak,growth,finding")
    assert result.status == 0 and "1500 passed" in result.out, result.err


def test_the_report_names_the_test(heapledger, run_suite):
    result = run_suite(CLEAN % 20 + CARELESS, "--fail-on=leak", "--scope=app")
    words = " ".join(result.err.split())
    assert result.status == 23
    assert ('gained during "test_it.py::test_convert[9000]" (9,000 B) and '
            '"test_it.py::test_convert[4000]" (4,000 B)') in words
    [process] = heapledger.processes(options=["--all-sites", "--scope=app"])
    assert [{"mark": "test_it.py::test_register", "bytes": 5_000_033}] in [
        site.get("gained_during") for site in process["sites"]]


def test_without_the_preload_the_plugin_does_nothing(heapledger, tmp_path):
    (tmp_path / "test_it.py").write_text(CLEAN % 3)
    result = execute([sys.executable, "-m", "pytest", "-q", "-p", "heapledger_pytest"], tmp_path,
                     with_plugin(heapledger))
    assert (result.status, result.err) == (0, "") and "3 passed" in result.out
