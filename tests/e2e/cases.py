"""Checks a program of tests/cases against its case.json, which test_cases.py describes."""
import json
import os
import platform
import shutil
from pathlib import Path

import pytest

from expectations import check_changes, check_keys, check_report, check_sites_exist
from harness import ROOT, RUNTIMES, execute, output_of, require

CASES = Path(os.environ.get("CASES", ROOT / "tests/cases"))
MANIFESTS = {str(path.parent.relative_to(CASES)): path
             for path in sorted(CASES.glob("*/*/case.json"))}
GROUPS_IN_ALL_MODES = ("hosts", "leaks")


def needs_only_a_compiler(name):
    case = json.loads(MANIFESTS[name].read_text())
    return (name.split("/")[0] in ("hosts", "leaks", "corruption", "gpu")
            and "needs" not in case and "python" not in case["command"][0])


def compilers_in(folder, c_compiler, cxx_compiler, flags):
    """An environment in which the cases' cc and c++ are these."""
    for name, compiler in (("cc", c_compiler), ("c++", cxx_compiler)):
        (folder / name).write_text(f'#!/bin/sh\nexec "{compiler}" "$@" {flags}\n')
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


class System:
    """Where a case is built and run. This one is the system at hand."""
    machine = platform.machine()

    def __init__(self, heapledger, build_env=None):
        self.heapledger = heapledger
        self.build_env = build_env

    def execute(self, command, folder, env):
        return execute(command, folder, env)

    def record(self, command, folder, env, options):
        return self.execute(self.heapledger.run_line(*command, options=options), folder, env)

    def processes(self, folder, *options):
        return self.heapledger.processes(options=options)


def option_sets(name, options):
    has_mode = any(option.startswith("--mode") for option in options)
    if has_mode or name.split("/")[0] not in GROUPS_IN_ALL_MODES:
        return [options]
    return [[*options, *mode] for mode in (["--mode=full"], ["--mode=track"],
                                           ["--mode=sample", "--sample-bytes=300"])]


def check_case(name, system, config):
    case = json.loads(MANIFESTS[name].read_text().replace("$RUNTIMES", str(RUNTIMES)))
    assert list(check_keys(case)) == []
    case |= case.get(f"on_{system.machine}", {})
    for path in case.get("needs", []):
        if not os.path.exists(path):
            source = ", from tests/runtimes/setup" if Path(path).is_relative_to(RUNTIMES) else ""
            pytest.skip(f"needs {path}{source}")
    if "needs_success" in case:
        require(case["needs_success"])
    heapledger = system.heapledger
    built = shutil.copytree(MANIFESTS[name].parent, heapledger.folder / "built")
    for line in case.get("build", []):
        output_of(["sh", "-c", line], built, env=system.build_env)

    def fresh_folder():
        """A program may change its own files."""
        shutil.rmtree(heapledger.folder / "case", ignore_errors=True)
        return shutil.copytree(built, heapledger.folder / "case", symlinks=True)

    expect, env = case["expect"], case.get("env")
    native = None
    if expect.get("findings") == []:
        native = system.execute(case["command"], fresh_folder(), env)
    given = [*case.get("options", []), *config.getoption("run_option")]
    for options in option_sets(name, given) * config.getoption("repeat"):
        folder = fresh_folder()
        result = system.record(case["command"], folder, env, options)
        if native:
            assert (result.status, result.out) == (native.status, native.out), (options, result.err)
        if config.getoption("behaviour_only"):
            continue
        checked = {key: value for key, value in expect.items()
                   if key == "findings" or "--mode=sample" not in options}
        processes = system.processes(folder)
        faults = list(check_report(checked, processes))
        faults += check_sites_exist(checked, processes,
                                    lambda: system.processes(folder, "--all-sites"))
        if "old_command" in case:
            old = heapledger.folder / "old.ledger"
            heapledger.run(*case["old_command"], options=options, ledger=old, cwd=folder, env=env)
            faults += check_changes(expect["changes"],
                                    heapledger.json("diff", old, heapledger.ledger))
        assert not faults, "\n".join([f"with {options}:", *faults, result.out, result.err])
