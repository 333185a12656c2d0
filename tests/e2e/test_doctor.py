"""heapledger doctor foretells what a run will do."""
import os
import resource
import shutil
import sys

import pytest

from harness import execute, output_of
from programs import LEAKER

OWN_MALLOC = "void *malloc(unsigned long size) { static char pool[65536]; return pool; }"
LIBRARY_USER = "void helper(void); int main(void) { helper(); }"


def examine(heapledger, *words, **arguments):
    """The exit status, and the output as one line."""
    result = heapledger("doctor", *words, **arguments)
    assert result.err == ""
    return result.status, " ".join(result.out.split())


def test_the_machine_alone(heapledger):
    status, said = examine(heapledger)
    assert status == 0 and said.startswith("Recording will work")
    assert "with blocks from mimalloc, and its leak was found" in said
    assert list(heapledger.folder.iterdir()) == []


@pytest.mark.parametrize("flags, status, words", [
    ([], 0, "ok With debug information: main."),
    (["-g0"], 0, "warning Without debug information: main."),
    (["-s"], 0, "warning Stripped: main."),
    (["-Wl,--no-eh-frame-hdr"], 0, "warning Without unwind tables: main."),
    (["-Wl,--no-as-needed", "-ljemalloc"], 0, "ok It brings its own allocator, libjemalloc.so.2"),
    (["-static"], 1, "problem Nothing can be recorded: it is statically linked"),
    (["-fsanitize=address"], 1, "holds a sanitizer"),
    (["-fsanitize=thread", "-static-libtsan"], 1, "problem main holds a sanitizer"),
    (["-fsanitize=undefined"], 0, "ok It uses glibc's malloc."),
    (["-Wl,--dynamic-linker=/nonexistent/ld.so"], 1, "needs the loader /nonexistent/ld.so")])
def test_ways_of_building(heapledger, build, flags, status, words):
    found, said = examine(heapledger, build(LEAKER, *flags))
    assert found == status and words in said
    assert said.startswith("Recording will not work." if status else "Recording will work")


def test_own_malloc(heapledger, build):
    said = examine(heapledger, build(OWN_MALLOC + "int main(void) {}"))[1]
    assert "warning The executable defines malloc itself" in said


def test_debug_files_count(heapledger, build, tmp_path):
    program = build(LEAKER)
    (tmp_path / "debug").mkdir()
    shutil.copy(program, tmp_path / "debug")
    output_of(["strip", program])
    assert "With debug information: main" in examine(heapledger, "--debug-dir=debug", program)[1]


def test_libraries_are_found_as_the_loader_does_and_nothing_is_run(heapledger, build, tmp_path):
    constructor = ("#include <sys/stat.h>\nvoid helper() {}\n"
                   '__attribute__((constructor)) void f(void) { mkdir("ran", 0700); }')
    library = build(constructor, "-w", "-shared", "-fPIC", "-s", name="libhelper.so")
    program = build(LIBRARY_USER, "-L.", "-lhelper", "-Wl,-rpath,$ORIGIN")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/main").symlink_to(program)
    status, said = examine(heapledger, "links/main")
    assert status == 0 and "Stripped: libhelper.so." in said and not (tmp_path / "ran").exists()
    library.unlink()
    status, said = examine(heapledger, program)
    assert status == 1 and "cannot start here without libhelper.so" in said


@pytest.mark.parametrize("text, status, words", [
    (f"#!{sys.executable}\n", 0, f"a script for {sys.executable}"),
    ("#!/usr/bin/env -S A=b python3 -u\n", 0, f"a script for {sys.prefix}/bin/python3"),
    ("true\n", 0, "a script for /bin/sh"),
    ("#!/nonexistent\n", 1, "its interpreter /nonexistent does not exist"),
    ("\x7fELF\0\0\0", 1, "no ELF file and no script")])
def test_scripts(heapledger, tmp_path, text, status, words):
    (tmp_path / "script").write_text(text)
    (tmp_path / "script").chmod(0o755)
    found, said = examine(heapledger, "./script",
                          env={"PATH": f"{sys.prefix}/bin"})
    assert found == status and words in said


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root to give a file away")
def test_setuid(heapledger, build):
    program = build(LEAKER)
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    status, said = examine(heapledger, program)
    assert status == 1 and "is setuid" in said


@pytest.mark.parametrize("limit, value, words", [
    (resource.RLIMIT_AS, 4 << 30, ["limited to 4.00 GiB (ulimit -v)", "with blocks from glibc"]),
    (resource.RLIMIT_FSIZE, 1 << 20, ["(ulimit -f)"]),
    (resource.RLIMIT_NOFILE, 64, ["Open files are limited to 64"])])
def test_limits(heapledger, limit, value, words):
    status, said = examine(heapledger, preexec_fn=lambda: resource.setrlimit(limit, (value, value)))
    assert status == 0 and all(part in said for part in [*words, "its leak was found"])


def test_variables(heapledger):
    status, said = examine(heapledger, env={"HEAPLEDGER_LEAK_SCAN": "off"})
    assert status == 0 and "HEAPLEDGER_LEAK_SCAN=off is set" in said and "leak was found" in said
    status, said = examine(heapledger, env={"HEAPLEDGER_MODE": "fast"})
    assert status == 1 and "HEAPLEDGER_MODE=fast is not full|track|sample" in said


def test_broken_installations(heapledger, tmp_path):
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    command = shutil.copy(heapledger.command, tmp_path / "bin")
    result = execute([command, "doctor"])
    assert result.status == 1 and "The installation is incomplete" in result.out
    (tmp_path / "lib/libheapledger.so").write_text("not a library")
    result = execute([command, "doctor"])
    assert result.status == 1 and "A trial run failed" in result.out


@pytest.mark.parametrize("name, cause", [
    ("no-such-program", "command not found"), ("./absent", "No such file"), ("/", "regular file")])
def test_bad_calls(heapledger, name, cause):
    result = heapledger("doctor", name)
    assert (result.status, result.out) == (2, "") and cause in result.err
