"""Suppressions, gates and JUnit."""
import codecs
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import ROOT, RUNTIMES, execute, output_of, total

LEAKY = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void* volatile sink;
void* volatile kept;
void lose_list(void) { void** head = malloc(32); *head = strdup("a child"); sink = head; sink = 0; }
void lose_name(void) { sink = calloc(1, 500); sink = 0; }
void keep_table(void) { kept = malloc(4000); }
void free_twice(void) { sink = malloc(8); free(sink); free(sink); }
void wipe_stack(void) { volatile char room[4096]; for (int i = 0; i < 4096; i++) room[i] = 0; }
int main(int count, char** words) {
  lose_list(); lose_name(); keep_table();
  if (count > 1) free_twice();
  wipe_stack();
  puts("done");
  return count > 2 ? 3 : 0;
}
"""

RULES = """# Known
leak:lose_name
leak:never_called
{
   the list
   Memcheck:Leak
   match-leak-kinds: definite
   fun:malloc
   fun:lose_list
}
"""


@pytest.fixture
def leaky(heapledger, build):
    program = build(LEAKY)
    heapledger.run(program)
    return program


def status(heapledger, *options):
    return heapledger("report", *options, heapledger.ledger).status


def test_gates_decide_the_exit_status(heapledger, leaky):
    assert status(heapledger) == 0
    assert status(heapledger, "--fail-on", "growth,finding") == 0
    assert status(heapledger, "--fail-on", "leak") == 23
    assert status(heapledger, "--budget", "app=4540") == 0
    assert status(heapledger, "--budget", "app=4539") == 23
    assert status(heapledger, "--budget", "system=0", "--budget", "App=5K") == 0
    assert heapledger.run(leaky, "x", options=["--fail-on=finding"]).status == 23
    assert heapledger.run(leaky, "x", "y", options=["--fail-on=finding"]).status == 3
    assert heapledger.run("true", options=["--fail-on=leak", "--leak-scan=off"]).status == 23


@pytest.mark.parametrize("flags, expected", [((), 0), (("-static",), 23)])
def test_gates_fail_if_a_wrapper_becomes_an_unrecorded_program(heapledger, build, flags, expected):
    program = build("int main(void) {}", *flags)
    result = heapledger.run("sh", "-c", f"exec {program}", options=["--fail-on=finding,growth"])
    assert result.status == expected


@pytest.mark.parametrize("save", [
    lambda text: text.encode(),
    lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("   ", "\t").replace("\n", " \t\n").rstrip().encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-16")], ids=["plain", "crlf", "tabs",
                                                                    "utf16"])
def test_suppressed_bytes_are_counted_and_pass_the_gates(heapledger, leaky, tmp_path, save):
    (tmp_path / "rules").write_bytes(save(RULES))
    options = ["--suppressions", "rules", "--fail-on", "leak", "--budget", "app=4000"]
    report = heapledger.json("report", *options, heapledger.ledger)
    assert [(rule["name"], rule["line"], rule["suppressed"]["bytes"])
            for rule in report["suppressions"]] == [
        ("leak:lose_name", 2, 500), ("leak:never_called", 3, 0), ("the list", 4, 40)]
    assert total([report["processes"][0]["totals"]], "suppressed") == [540, 3]
    assert "unused: leak:never_called (rules:3)" in heapledger(
        "report", *options, heapledger.ledger).out


def test_generated_rules_cover_what_is_left_and_outlive_a_rebuild(heapledger, build, tmp_path):
    program = build(LEAKY)
    heapledger.run(program, "x", options=["--generate-suppressions", "known.supp"])
    options = ["--suppressions=known.supp", "--fail-on=leak,finding"]
    build("\n\nvoid unrelated(void) {}" + LEAKY)
    assert heapledger.run(program, "x", options=options).status == 0
    assert execute(["valgrind", "-q", "--leak-check=full", "--error-exitcode=9",
                    "--suppressions=known.supp", program, "x"], tmp_path).status == 0
    build(LEAKY.replace("kept = malloc(4000);", "sink = malloc(4000); sink = 0;"))
    assert heapledger.run(program, "x", options=options).status == 23


def test_what_valgrind_generates_works_as_it_is(heapledger, tmp_path):
    output_of(["cc", "-O2", "-g", ROOT / "tests/runtimes/hwloc_load.c", "-lhwloc", "-o", "main"],
              tmp_path)
    command, env = ["./main", "2", "group"], {"HWLOC_PLUGINS_PATH": "/nonexistent"}
    log = execute(["valgrind", "-q", "--leak-check=full", "--gen-suppressions=all", *command],
                  tmp_path, env).err
    rules = [line for line in log.splitlines() if line.startswith(("{", "}", "   "))]
    (tmp_path / "rules").write_text("\n".join(rules))
    heapledger.run(*command, env=env)
    assert status(heapledger, "--fail-on=leak") == 23
    assert status(heapledger, "--fail-on=leak", "--suppressions=rules") == 0


def test_the_files_that_valgrind_and_hwloc_ship_load(heapledger, leaky):
    files = [*Path("/usr/libexec/valgrind").glob("*.supp"),
             *Path("/usr/lib/valgrind").glob("*.supp"),
             *Path("/usr/share/hwloc").glob("*.supp"), *RUNTIMES.glob("*/share/hwloc/*.supp")]
    assert files
    result = heapledger("report", *(f"--suppressions={path}" for path in files), heapledger.ledger)
    assert (result.status, result.err) == (0, "")
    assert "Lost: 540 B in app" in result.out


def test_a_bad_file_is_refused_before_the_program_runs(heapledger, tmp_path):
    (tmp_path / "bad").write_text("# fine\n\nnonsense\n")
    for option, cause in [("--suppressions=bad", "bad:3: expected leak:PATTERN"),
                          ("--scopes=bad", "bad:3: expected [SCOPE]"),
                          ("--suppressions=absent", "absent: No such file"),
                          ("--out=absent/report", "cannot write absent/report"),
                          ("--budget=app", "--budget takes SCOPE=SIZE"),
                          ("--fail-on=leaks", "--fail-on takes")]:
        result = heapledger.run("touch", "ran", options=[option])
        assert (result.status, cause in result.err) == (125, True), result.err
        assert heapledger("report", option, "none.ledger").status == 2
    assert not (tmp_path / "ran").exists()


def test_no_output_replaces_the_ledger_or_the_rules(heapledger, tmp_path):
    (tmp_path / "rules").write_text(RULES)
    (tmp_path / "scopes").write_text("[mine]\n")
    for options in (["--out=./new"], ["--generate-suppressions=new"],
                    ["--suppressions=rules", "--out=./rules"], ["--scopes=scopes", "--out=scopes"],
                    ["--suppressions=rules", "--generate-suppressions=rules"]):
        result = heapledger.run("touch", "ran", options=options, ledger="new")
        assert result.status == 125 and "would replace" in result.err, options
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "rules": RULES, "scopes": "[mine]\n"}
    assert heapledger.run("true", options=["--out=/dev/null"], ledger="/dev/null").status == 0


def test_junit_has_a_case_for_each_gate(heapledger, leaky):
    result = heapledger("report", "--format=junit", "--fail-on=leak,finding", "--budget=app=1K",
                        heapledger.ledger)
    assert result.status == 23
    suite = ElementTree.fromstring(result.out).find("testsuite")
    failures = {case.get("name"): case.find("failure") for case in suite.findall("testcase")}
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert failures["finding"] is None
    assert "lose_name" in failures["leak"].text and "keep_table" not in failures["leak"].text
    assert "keep_table" in failures["budget app=1024"].text
