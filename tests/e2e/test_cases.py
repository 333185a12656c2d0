"""Builds each program of tests/cases, records it and compares the report with its case.json.

The keys of a case.json:

  build          shell lines, run in a copy of the case's folder
  command, env   the program and its environment
  options        flags for `heapledger run`
  old_command    the run that `command` is compared with
  needs          files without which the case is skipped; $RUNTIMES stands for the runtimes' folder
  expect.sites     over all processes, the stacks with a frame whose name contains `function` sum
                   to [bytes, blocks] in each class given, and have that scope, chain or trend
  expect.scopes    that scope's `class` (outstanding by default) lies within bytes: [min, max]
  expect.findings  these are reported, the cause first; [] means none, and the same stdout and
                   status as in a native run
  expect.changes   these sites change by that many bytes, and no other outside `system` does

Cases under hosts/ and leaks/ run in all three modes, unless the options name one. In sample mode
only their behaviour and findings are checked.
"""
import json
import os
import shutil

import pytest

from expectations import check_changes, check_report
from harness import ROOT, RUNTIMES, execute, output_of

CASES = ROOT / "tests/cases"
GROUPS_IN_BOTH_MODES = ("hosts", "leaks")


def option_sets(manifest, options):
    has_mode = any(option.startswith("--mode") for option in options)
    if has_mode or manifest.parents[1].name not in GROUPS_IN_BOTH_MODES:
        return [options]
    return [[*options, *mode] for mode in (["--mode=full"], ["--mode=track"],
                                           ["--mode=sample", "--sample-bytes=300"])]


@pytest.mark.parametrize("manifest", sorted(CASES.glob("*/*/case.json")),
                         ids=lambda path: str(path.parent.relative_to(CASES)))
def test_case(manifest, heapledger, tmp_path, pytestconfig):
    case = json.loads(manifest.read_text().replace("$RUNTIMES", str(RUNTIMES)))
    for path in case.get("needs", []):
        if not os.path.exists(path):
            pytest.skip(f"needs {path}")
    built = shutil.copytree(manifest.parent, tmp_path / "built")
    for line in case.get("build", []):
        output_of(["sh", "-c", line], built)

    def fresh_folder():
        """A program may change its own files."""
        shutil.rmtree(tmp_path / "case", ignore_errors=True)
        return shutil.copytree(built, tmp_path / "case", symlinks=True)

    expect, env = case["expect"], case.get("env")
    native = None
    if expect.get("findings") == []:
        native = execute(case["command"], fresh_folder(), env)
    given = [*case.get("options", []), *pytestconfig.getoption("run_option")]
    for options in option_sets(manifest, given) * pytestconfig.getoption("repeat"):
        folder = fresh_folder()
        result = heapledger.run(*case["command"], options=options, cwd=folder, env=env)
        if native:
            assert (result.status, result.out) == (native.status, native.out), (options, result.err)
        if pytestconfig.getoption("behaviour_only"):
            continue
        is_sampled = "--mode=sample" in options
        checked = {key: value for key, value in expect.items() if key == "findings" or not is_sampled}
        faults = list(check_report(checked, heapledger.processes()))
        if "old_command" in case:
            old = tmp_path / "old.ledger"
            heapledger.run(*case["old_command"], options=options, ledger=old, cwd=folder, env=env)
            faults += check_changes(expect["changes"],
                                    heapledger.json("diff", old, heapledger.ledger))
        assert not faults, "\n".join([f"with {options}:", *faults, result.err])
