"""The interpreters under test: the one that runs pytest, and those of tests/runtimes/setup."""
import sys
from pathlib import Path

import pytest

from harness import RUNTIMES, output_of

PROGRAMS = Path(__file__).parent / "programs"
OTHERS = {version: RUNTIMES / f"python-{version}/bin/python"
          for version in ("3.9", "3.10", "3.12", "3.13", "3.14")}
INSTALLED = {"own": Path(sys.executable)} | {version: path for version, path in OTHERS.items()
                                             if path.exists()}
every_python = pytest.mark.parametrize("python", INSTALLED.values(), ids=INSTALLED)


def environment(name):
    path = RUNTIMES / f"python-{name}/bin/python"
    return path if path.exists() else pytest.skip(f"needs {path}, from tests/runtimes/setup")


def ask(python, expression):
    return output_of([python, "-c", f"import sys, sysconfig; print({expression})"]).strip()


def include_flag(python):
    return "-I" + ask(python, "sysconfig.get_path('include')")


def run_script(heapledger, python, text, *arguments, options=(), status=0, **more):
    """Records `text` as main.py, and returns the result."""
    (heapledger.folder / "main.py").write_text(text)
    result = heapledger.run(python, *arguments, "main.py", options=options, **more)
    assert result.status == status, result.err
    return result


def python_frames(frames):
    return [(Path(frame["file"]).name, frame["function"], frame["line"])
            for frame in frames if frame.get("language") == "python"]


def sites_at(processes, function, line=None):
    """Of any heap, by their innermost Python frame."""
    return [site for process in processes for site in process["sites"]
            for _, name, number in python_frames(site["frames"])[:1]
            if name == function and line in (None, number)]
