"""`run --pinpoint` names the instruction behind damage that canaries found."""
import pytest

from harness import findings_of, names, sites_in, total

# Each letter on stdin plants one fault.
FAULTY = r"""
#include <stdio.h>
#include <stdlib.h>
char *make_row(void) { return malloc(64); }
char *make_column(void) { return malloc(32); }
char *make_scores(void) { return malloc(48); }
char *make_cache(void) { return malloc(96); }
void *keep_table(void) { return malloc(500); }
void overrun_row(char *row) { row[64] = 0; }
void overrun_column(char *column) { column[32] = 0; }
void underrun_scores(char *scores) { scores[-1] = 0; }
void touch_cache(char *cache) { cache[8] = 0; }
void *table;
int main(void) {
  table = keep_table();
  puts("output");
  fflush(stdout);
  for (int letter; (letter = getchar()) != EOF;) {
    char *block = NULL;
    if (letter == 'r') overrun_row(block = make_row());
    if (letter == 'c') overrun_column(block = make_column());
    if (letter == 's') underrun_scores(block = make_scores());
    if (letter == 'f') { char *cache = make_cache(); free(cache); touch_cache(cache); }
    free(block);
  }
  return 5;
}
"""


@pytest.fixture
def faulty(build):
    return build(FAULTY)


def test_merges_every_guarded_run_into_one_ledger(heapledger, faulty, tmp_path):
    (tmp_path / "input").write_text("rrcsf")
    with open(tmp_path / "input") as letters:
        result = heapledger.run(faulty, options=["--pinpoint"], stdin=letters)
    assert (result.status, result.out, result.err) == (5, "output\n", "")
    [process] = heapledger.processes()
    assert [(finding["kind"], finding["count"], finding["accessed"][0]["function"])
            for finding in process["findings"]] == [
        ("overflow", 2, "overrun_row"), ("overflow", 1, "overrun_column"),
        ("underflow", 1, "underrun_scores"), ("use_after_free", 1, "touch_cache")]
    assert total(sites_in([process], "keep_table")) == [500, 1]
    assert process["end"] == {"how": "exit", "status": 5}


def test_finds_an_overflow_that_stays_within_the_alignment_padding(heapledger, build):
    program = build("#include <stdlib.h>\nvoid terminate(char *name) { name[13] = 0; }\n"
                    "int main(void) { char *name = malloc(13); terminate(name); free(name); }")
    assert heapledger.run(program, options=["--pinpoint"]).status == 0
    [finding] = findings_of(heapledger.processes())
    assert finding["accessed"][0]["function"] == "terminate"


def test_says_when_the_fault_does_not_come_again(heapledger, faulty):
    result = heapledger.run(faulty, options=["--pinpoint"], input="r", quiet=False)
    assert "did not reproduce in a guarded run, which had no input" in " ".join(result.err.split())
    [finding] = findings_of(heapledger.processes())
    assert names(finding["allocated"], "make_row") and not finding["accessed"]


def test_a_clean_program_runs_once(heapledger, tmp_path):
    heapledger.run("sh", "-c", "echo run >> log", options=["--pinpoint"])
    assert (tmp_path / "log").read_text() == "run\n"
