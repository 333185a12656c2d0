"""Lost bytes on the real runtimes, beside Valgrind's. Takes minutes: scripts/test --valgrind."""
import re

import pytest

from harness import RUNTIMES, execute, total

CLASSES = ("definitely_lost", "indirectly_lost", "possibly_lost")
WITH_CPU_KIND = {"HWLOC_XMLFILE": RUNTIMES / "cpukind.xml"}
DRIVERS = [
    *((f"hwloc-{version} 10 group", {}) for version in ("2.8", "2.9")),
    *((f"tbb-hwloc-{version} 1", WITH_CPU_KIND) for version in ("2.8", "2.9")),
    *((f"openvino-{version} 1", {}) for version in ("2023.0.1", "2023.3.0", "2025.4.1")),
    *((f"onnxruntime-{version} 100 names", {}) for version in ("1.16.3", "1.24.2")),
    ("tensorflow-2.19.1 1", {}), ("nvrtc 1", {}), ("cublas 1", {}),
]


@pytest.mark.valgrind
@pytest.mark.parametrize("line, env", DRIVERS, ids=[line for line, _ in DRIVERS])
def test_lost_bytes_agree(heapledger, line, env):
    name, *arguments = line.split()
    program = RUNTIMES / "bin" / name
    if not program.exists():
        pytest.skip(f"needs {program}")
    log = execute(["valgrind", "--leak-check=summary", "--undef-value-errors=no", program,
                   *arguments], env=env, timeout=900).err
    assert "HEAP SUMMARY" in log
    theirs = {key: sum(int(number.replace(",", "")) for number in
                       re.findall(key.replace("_", " ") + r": ([\d,]+) bytes", log))
              for key in CLASSES}
    assert heapledger.run(program, *arguments, env=env).status == 0
    process = heapledger.processes()[0]
    ours = {key: process["totals"][key]["bytes"] for key in CLASSES}
    print(line, "Valgrind", theirs, "heapledger", ours)
    # Valgrind has libc free its own records first; docs/leaks.md explains the difference.
    of_system = total([scope for scope in process["scopes"] if scope["name"] == "system"],
                      "possibly_lost")[0]
    assert 0 <= ours.pop("possibly_lost") - theirs.pop("possibly_lost") <= of_system
    assert ours == theirs
