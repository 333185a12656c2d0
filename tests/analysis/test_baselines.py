"""Baselines and the ceilings of generated rules: known amounts pass, and nothing more."""
import re

import pytest

from harness import execute

# Each pair of arguments is a deed and its size or count.
DEEDS = r"""
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void *volatile sink, *volatile kept[1000];
void lose_a(long bytes) { sink = malloc(bytes); sink = NULL; }
void lose_b(long bytes) { sink = malloc(bytes); sink = NULL; }
void *make(long bytes) { return malloc(bytes); }
void grow(long bytes, int loses) {
  for (int i = 0; i < 300; i++, usleep(2000)) {
    kept[i] = make(i < loses ? 16 : bytes);
    if (i < loses) kept[i] = NULL;
  }
}
void free_twice(long count) { while (count--) { char *p = sink = malloc(8); free(p); free(p); } }
int main(int argc, char **argv) {
  for (int i = 1; i < argc; i += 2) {
    long n = atol(argv[i + 1]);
    if (*argv[i] == 'a') lose_a(n);
    if (*argv[i] == 'b') lose_b(n);
    if (*argv[i] == 'g' || *argv[i] == 'l') grow(n, *argv[i] == 'l');
    if (*argv[i] == 'f') free_twice(n);
    if (*argv[i] == 'c' && fork() == 0) lose_a(n), exit(0);
  }
}
"""


@pytest.fixture
def deeds(build):
    return build(DEEDS, "-w")


@pytest.mark.parametrize("write, use", [("--write-baseline", "--baseline"),
                                        ("--generate-suppressions", "--suppressions")])
@pytest.mark.parametrize("gate, known, later", [
    ("leak", "a 5000", {"a 5500": 0, "a 100": 0, "a 7000": 23, "a 5000 b 8": 23, "b 5000": 23}),
    ("leak", "a 100000000", {"a 100500000": 0, "a 105000000": 23}),
    ("leak", "c 900", {"c 900 c 900 c 900": 0, "c 900 c 2000": 23}),
    ("growth", "g 10000", {"g 12000": 0, "g 50000": 23}),
    ("finding", "f 2", {"f 2": 0, "f 4": 23}),
])
def test_amounts_count(heapledger, deeds, write, use, gate, known, later):
    heapledger.run(deeds, *known.split(), options=[write, "known"])
    assert {words: heapledger.run(deeds, *words.split(),
                                  options=[use, "known", "--fail-on", gate]).status
            for words in later} == later


def test_a_known_loss_does_not_excuse_growth_at_its_site(heapledger, deeds, tmp_path):
    (tmp_path / "known").write_text("lost | 16 B | app | make | grow\n")
    statuses = [heapledger.run(deeds, "l", 50_000, options=["--baseline=known", "--fail-on", gate])
                .status for gate in ("leak", "growth")]
    assert statuses == [0, 23]


def test_the_gate_says_what_is_known_beyond_it_and_unneeded(heapledger, deeds, tmp_path):
    heapledger.run(deeds, "a", 5000, "b", 300, options=["--write-baseline", "known"])
    assert (tmp_path / "known").read_text().splitlines()[2:] == [
        "lost | 5,000 B | app | lose_a | main", "lost | 300 B | app | lose_b | main"]

    def report(*words, gate="leak"):
        heapledger.run(deeds, *words)
        return heapledger.json("report", "--baseline=known", "--fail-on", gate, heapledger.ledger)

    passed = report("a", 5000)
    assert passed["gates"][0]["message"] == (
        "nothing new is lost; 5,000 B in the baseline or suppressed; this run does not need line 4 "
        "of the baseline")
    assert "no leak beyond the baseline" in passed["verdict"]
    assert [(entry["used"], entry["exceeded"]) for entry in passed["baseline"]] == [
        (True, False), (False, False)]
    more = report("a", 8000, gate="leak=3,500 B")
    assert "3,000 B more than in the baseline, within" in more["gates"][0]["message"]
    assert "known:3 does not cover the 8,000 B" in more["notes"][0]


@pytest.mark.parametrize("saved", [
    "\ufeffLost|0.01 MiB|app|lose_a|main # ticket 7\r\n".encode(),
    "lost | 10k | app | lose_a | main\r\n".encode("utf-16")])
def test_a_baseline_may_be_edited_by_hand(heapledger, deeds, tmp_path, saved):
    (tmp_path / "known").write_bytes(saved)
    assert heapledger.run(deeds, "a", 10_000,
                          options=["--baseline=known", "--fail-on=leak"]).status == 0


@pytest.mark.parametrize("line, cause", [
    ("leak:f", "expected KIND"), ("leaks | 1 | app | - | -", "the kind is"),
    ("lost | much | app | - | -", "not a size"), ("<<<<<<< HEAD", "expected KIND")])
def test_a_bad_line_is_named(heapledger, tmp_path, line, cause):
    (tmp_path / "known").write_text(f"# fine\n{line}\n")
    result = heapledger.run("true", options=["--baseline=known"])
    assert result.status == 125 and re.search(f"known:2: .*{cause}", result.err)


@pytest.mark.parametrize("rule, status", [
    ("leak:lose_a # ticket 7", 0), ('leak:"lose_a"', 0), ("LEAK: lose_a()", 0), ('scope:"app"', 0),
    ("{\nn\nmemcheck:leak # why\nFun:malloc\nfun:lose_a() # c\n}", 0),
    ("{\nn\nMemcheck:Leak\nfun:malloc\nobj:main\n}", 0),
    ("signed-integer-overflow:x.c", 23), ("leak:libc.so", 23),
    ("{\nn\nMemcheck:Leaks\nfun:malloc\n}", 125), ("{\nn\nMemchek:Leak\nfun:malloc\n}", 125),
    ("{\nn [at most much]\nMemcheck:Leak\nfun:malloc\n}", 125)])
def test_a_rule_works_or_is_refused(heapledger, deeds, tmp_path, rule, status):
    (tmp_path / "rules").write_text(rule)
    result = heapledger.run(deeds, "a", 50, options=["--suppressions=rules", "--fail-on=leak"])
    assert result.status == status and (status != 125 or "rules:" in result.err)


def test_a_scope_rule_with_parentheses_works_or_is_refused(heapledger, deeds, tmp_path):
    (tmp_path / "rules").write_text('["Mine"]\nsymbol = lose_a()\n')
    assert heapledger.run(deeds, "a", 50,
                          options=["--scopes=rules", "--budget=Mine=1"]).status == 23
    (tmp_path / "rules").write_text("[Mine]\nsymbol = lose_a(long)\n")
    assert "rules:2: " in heapledger.run(deeds, options=["--scopes=rules"]).err


def test_valgrind_matches_generated_rules(heapledger, build, tmp_path):
    program = build(r"""
        #include <cstdlib>
        #include <new>
        struct Plain { long a[5]; }; struct alignas(64) Wide { long a[8]; };
        void* volatile k; void* volatile none;
        void plain() { k = new Plain; }
        void nothrow() { k = new (std::nothrow) Plain; }
        void aligned() { k = new Wide[2]; }
        void c11() { k = aligned_alloc(64, 128); }
        void posix() { void* p; posix_memalign(&p, 64, 9); }
        void anew() { k = realloc(none, 7); }
        void sized() { k = malloc(sizeof(Plain)); delete (Plain*)k; }
        int main() { plain(); nothrow(); aligned(); c11(); posix(); anew(); sized(); k = 0; }
        """, "-w", compiler="c++")
    valgrind = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9"]
    if execute([*valgrind, program]).status != 9:
        pytest.skip("needs a Valgrind that runs here")
    heapledger.run(program, options=["--generate-suppressions=rules"])
    result = execute([*valgrind, "--suppressions=rules", program], tmp_path)
    assert (result.status, result.err) == (0, "")
    assert heapledger.run(program,
                          options=["--suppressions=rules", "--fail-on=leak,finding"]).status == 0
