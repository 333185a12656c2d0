"""What the library itself brings into a process."""
import platform
import re

import pytest

from harness import execute, output_of

SOURCE_OF_OBJECTS = r"""
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
static int show(struct dl_phdr_info *info, size_t size, void *data) {
  return puts(info->dlpi_name) < 0;
}
int main(void) { free(malloc(1)); dl_iterate_phdr(show, 0); }
"""


def defined_symbols(library):
    lines = output_of(["nm", "--dynamic", "--defined-only", library]).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


def test_needs_only_glibc(heapledger):
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of(["readelf", "-d", heapledger.library]))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_exports_only_what_it_interposes(heapledger):
    interposable = {"free_sized", "free_aligned_sized"}  # In glibc from 2.43.
    interposable |= {"__lsan_ignore_object", "__lsan_disable", "__lsan_enable", "heapledger_attach"}
    for name in ("libc.so.6", "libstdc++.so.6"):
        interposable |= defined_symbols(output_of(["c++", f"-print-file-name={name}"]).strip())
    exported = defined_symbols(heapledger.library)
    assert exported - interposable == set()
    assert len([name for name in exported if re.match("_Z(nw|na|dl|da)", name)]) == 20


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only newer linkers mark aarch64's")
def test_keeps_shadow_stacks_on(heapledger):
    assert "SHSTK" in output_of(["readelf", "--notes", heapledger.library])


def test_loads_nothing_that_the_program_can_see(heapledger, build):
    program = build(SOURCE_OF_OBJECTS)
    native = set(output_of([program]).splitlines())
    assert set(heapledger.run(program).out.splitlines()) - native == {str(heapledger.library)}
    assert heapledger.processes()[0]["allocator"] == "mimalloc"


def test_mimalloc_ignores_its_variables(heapledger):
    result = heapledger.run("/bin/ls", env={"MIMALLOC_VERBOSE": 1, "MIMALLOC_SHOW_STATS": 1})
    assert (result.status, result.err) == (0, "")


def test_bad_mode_is_named_and_the_cheapest_used(heapledger):
    result = execute(["/bin/ls"], env={"LD_PRELOAD": heapledger.library, "HEAPLEDGER_MODE": "fast",
                                       "HEAPLEDGER_OUTPUT": heapledger.ledger})
    assert result.status == 0
    assert "HEAPLEDGER_MODE=fast is ignored: expected full|track" in result.err
    assert heapledger.processes()[0]["mode"] == "sample"


def test_unwritable_output_is_named_and_the_program_runs(heapledger):
    result = execute(["/bin/echo", "ran"], env={"LD_PRELOAD": heapledger.library,
                                                "HEAPLEDGER_OUTPUT": "/nonexistent/a.ledger"})
    assert (result.status, result.out) == (0, "ran\n")
    assert "cannot write /nonexistent/a.ledger: no such file or folder" in result.err


def test_absent_collector_leaves_the_output_file(heapledger, tmp_path):
    env = {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_COLLECTOR": f"unix:{tmp_path}/none"}
    assert "nothing was saved" in execute(["/bin/true"], env=env).err
    assert execute(["/bin/ls"], env=env | {"HEAPLEDGER_OUTPUT": heapledger.ledger}).err == ""
    assert heapledger.processes()[0]["end"] == {"how": "exit", "status": 0}
