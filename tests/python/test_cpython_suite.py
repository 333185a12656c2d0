"""CPython's own tests give the same results under the preload as without."""
import sys
from xml.etree import ElementTree

import pytest

from harness import execute, findings_of

PARTS = 24
TIME_LIMIT_S = 900


def outcome(name, folder, wrap=lambda *command: command):
    """The exit status, how many tests ran, and those that failed."""
    results = folder / "results.xml"
    results.unlink(missing_ok=True)
    result = execute(wrap(sys.executable, "-m", "test", "--junit-xml", results, name), folder,
                     timeout=TIME_LIMIT_S)
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    return result.status, len(cases), sorted(
        case.get("name") for case in cases if {"failure", "error"} & {child.tag for child in case})


@pytest.mark.cpython
@pytest.mark.parametrize("part", range(PARTS))
def test_results_are_as_without_the_preload(heapledger, tmp_path, part):
    names = execute([sys.executable, "-m", "test", "--list-tests"]).out.split()
    assert len(names) > 400
    differences, passed = {}, 0
    for name in names[part::PARTS]:
        ours = outcome(name, tmp_path, heapledger.run_line)
        passed += ours[1] - len(ours[2])
        if ours[0] != 0:
            print(name, ours)
        if ours[0] != 0 and ours != (native := outcome(name, tmp_path)):
            differences[name] = {"preloaded": ours, "native": native}
        # Some tests crash their children on purpose.
        findings = findings_of(heapledger.processes(options=["--scope", "unknown"]))
        if kinds := {finding["kind"] for finding in findings} - {"crash"}:
            differences[name, "findings"] = kinds
    print(passed, "passed")
    assert differences == {} and passed > 100
