"""Function names, lines and inlined calls, however the program was built and wherever it went."""
import os
import shutil

import pytest

from harness import output_of, sites_in

INLINING = """
#include <cstdlib>
void* volatile kept;
namespace store {
static inline __attribute__((always_inline)) void inner() {
  kept = std::malloc(11);  // line 6
}
inline __attribute__((always_inline)) void middle(int) {
  inner();  // line 9
}
__attribute__((noinline)) void outer() {
  middle(1);  // line 12
}
}
int main() { store::outer(); kept = kept; }
"""

LIBRARY = """
#include <stdlib.h>
void* volatile kept;
void exported_before(void) { kept = 0; }
__attribute__((noinline)) static void hidden_helper(void) { kept = malloc(SIZE); }
void entry(void) { hidden_helper(); kept = kept; }
"""


def frames_of(processes, size):
    [site] = [site for process in processes for site in process["sites"]
              if site["outstanding"]["bytes"] == size]
    return site["frames"]


@pytest.fixture
def library(build):
    """libpart.so, and ./main, which calls it."""
    path = build(LIBRARY, "-shared", "-fPIC", "-DSIZE=77", name="libpart.so")
    build("void entry(void); int main(void) { entry(); }", path)
    return path


def preload(heapledger):
    output_of(["./main"], heapledger.folder,
              env={"LD_PRELOAD": heapledger.library, "HEAPLEDGER_OUTPUT": heapledger.ledger})


@pytest.mark.parametrize("compiler, flags", [
    ("g++", ""), ("g++", "-flto"), ("g++", "-gdwarf-4 -gz"), ("g++", "-gsplit-dwarf"),
    ("g++", "-no-pie -Wl,--compress-debug-sections=zstd"), ("clang++", ""),
    ("clang++", "-gsplit-dwarf")])
def test_inlined_calls_are_frames_with_their_lines(heapledger, build, compiler, flags):
    program = build(INLINING, "-O2", *flags.split(), compiler=compiler)
    heapledger.run(program)
    frames = frames_of(heapledger.processes(), 11)[:4]
    assert [(frame["function"].split("(")[0], frame["line"], frame["inlined"])
            for frame in frames] == [("store::inner", 6, True), ("store::middle", 9, True),
                                     ("store::outer", 12, False), ("main", 15, False)]
    assert {(frame["file"], frame["module"]) for frame in frames} == {
        (f"{program}.cpp", str(program))}


def test_doctor_does_not_take_a_library_for_a_static_program(heapledger, library):
    result = heapledger("doctor", library)
    assert result.status == 1 and "it is a library" in result.out


def test_a_nameless_function_does_not_borrow_the_name_before_it(heapledger, library):
    output_of(["strip", library])
    heapledger.run("./main")
    helper, entry = frames_of(heapledger.processes(), 77)[:2]
    assert (helper["function"], entry["function"]) == (None, "entry")
    assert f"libpart.so+{helper['offset']}" in heapledger("report", heapledger.ledger).out


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed(heapledger, build, library, build_id):
    build(LIBRARY, "-shared", "-fPIC", "-DSIZE=77", f"-Wl,--build-id={build_id}", name=library.name)
    output_of(["sh", "-c", "mkdir .debug && objcopy --only-keep-debug libpart.so .debug/part.dbg &&"
               "objcopy --strip-all --add-gnu-debuglink=.debug/part.dbg libpart.so"],
              heapledger.folder)
    heapledger.run("./main")
    helper = frames_of(heapledger.processes(), 77)[0]
    assert (helper["function"], helper["line"]) == ("hidden_helper", 5)


def test_mini_debug_info_gives_names(heapledger, library):
    output_of(["sh", "-c", "objcopy --only-keep-debug libpart.so mini && strip -g mini &&"
               "xz mini && objcopy --strip-all --add-section .gnu_debugdata=mini.xz libpart.so"],
              heapledger.folder)
    heapledger.run("./main")
    assert frames_of(heapledger.processes(), 77)[0]["function"] == "hidden_helper"


def test_a_debug_dir_adds_names_after_the_library_is_gone(heapledger, library):
    build_id = output_of(["readelf", "-n", library]).split("Build ID: ")[1].split()[0]
    debug_file = heapledger.folder / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    output_of(["objcopy", "--only-keep-debug", library, debug_file])
    output_of(["strip", library])
    heapledger.run("./main")
    library.unlink()
    assert frames_of(heapledger.processes(), 77)[0]["function"] is None
    helper = frames_of(heapledger.processes(options=["--debug-dir", "debug"]), 77)[0]
    assert (helper["function"], helper["line"]) == ("hidden_helper", 5)


def test_the_ledger_reads_the_same_without_its_binaries(heapledger, library):
    heapledger.run("./main")
    before = heapledger.json("report", heapledger.ledger)
    library.unlink()
    (heapledger.folder / "main").unlink()
    assert sites_in(before["processes"], "hidden_helper")
    assert heapledger.json("report", heapledger.ledger) == before


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_build_is_never_used_but_a_sysroot_is(heapledger, build, library, build_id):
    flags = ["-shared", "-fPIC", f"-Wl,--build-id={build_id}"]
    build(LIBRARY, *flags, "-DSIZE=77", name=library.name)
    preload(heapledger)
    assert frames_of(heapledger.processes(), 77)[0]["function"] == "hidden_helper"

    saved = heapledger.folder / "root" / library.relative_to("/")
    saved.parent.mkdir(parents=True)
    shutil.copy2(library, saved)
    build(LIBRARY.replace("hidden_helper", "hidden_forger"), *flags, "-DSIZE=78", name=library.name)
    os.utime(library, (1, 1))
    assert [frame["function"] for frame in frames_of(heapledger.processes(), 77)[:3]] == [
        None, None, "main"]
    assert "not the build that was recorded" in " ".join(
        heapledger("report", heapledger.ledger).out.split())
    frames = frames_of(heapledger.processes(options=["--sysroot", "root"]), 77)
    assert frames[0]["function"] == "hidden_helper"
