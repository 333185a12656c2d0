"""The profiles, in the tools that read them, and the smaller forms of the JSON."""
import re

import pytest

from harness import output_of, pprof_program

PROGRAM = r"""
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void* volatile kept[3];
static inline __attribute__((always_inline)) void* inlined(size_t size) { return malloc(size); }
void small_table(void) { kept[0] = inlined(1000); }
void large_table(size_t size) { kept[1] = malloc(size); }
void tables(size_t size) { small_table(); large_table(size); }
void damage(void) { char* name = malloc(24); memset(name, 'x', 30); free(name); }
int main(int count, char** words) {
  kept[2] = malloc(4000);
  tables(atoi(words[1]));
  usleep(100000);
  damage();
}
"""


@pytest.fixture
def ledgers(heapledger, build, tmp_path):
    program = build(PROGRAM, "-w")
    for name, size in [("old", "3000"), ("new", "5000")]:
        heapledger.run(program, size, ledger=tmp_path / name)
    return "old", "new"


def pprof(folder, *options):
    return output_of([pprof_program(), "-symbolize=none", *options, "profile.pb.gz"], folder,
                     env={"PPROF_TMPDIR": folder})


def test_pprof_reads_the_same_totals_as_the_json_has(heapledger, ledgers, tmp_path):
    heapledger("report", "--format=pprof", "--out=profile.pb.gz", "old")
    totals = heapledger.processes("old")[0]["totals"]
    for index, amount, unit in [("alloc_objects", "allocated", "blocks"),
                                ("alloc_space", "allocated", "bytes"),
                                ("inuse_objects", "outstanding", "blocks"),
                                ("inuse_space", "outstanding", "bytes")]:
        top = pprof(tmp_path, "-top", f"-sample_index={index}",
                    *(["-unit=B"] if unit == "bytes" else []))
        assert int(re.search(r"of (\d+)B? total", top)[1]) == totals[amount][unit]
    assert re.search(r"1000B .* inlined \(inline\)", top) and "File: main" in top
    assert re.search(r"scope: Total .*\n.*: app", pprof(tmp_path, "-tags"))

    heapledger("diff", "--format=pprof", "--out=profile.pb.gz", "new", "old")
    assert re.search(r"-2000B .* large_table", pprof(tmp_path, "-top", "-unit=B"))


def test_folded_stacks_start_with_the_scope(heapledger, ledgers):
    lines = heapledger("report", "--format=folded", "old").out.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == 8000
    assert any(re.fullmatch(r"\[app\];_start;.*;main;tables;small_table;inlined 1000", line)
               for line in lines)
    assert ";large_table 3000 5000\n" in heapledger("diff", "--format=folded", *ledgers).out


def test_max_sites_keeps_the_most_important_and_every_total(heapledger, ledgers):
    [whole], [part] = (heapledger.processes("old", ["--all-sites", *options])
                       for options in ([], ["--max-sites=2"]))
    assert {site["frames"][0]["function"] for site in part["sites"]} == {"damage", "main"}
    assert part.pop("sites_left_out") == len(whole["sites"]) - 2 > 0
    assert whole | {"sites": None} == part | {"sites": None}


def test_shared_frames_give_the_same_stacks(heapledger, ledgers):
    report = heapledger.json("report", "--shared-frames", "old")

    def frames(stack):
        if stack is None:
            return []
        frame, caller = report["stacks"][stack]
        return [report["frames"][frame], *frames(caller)]

    assert [frames(site["frames"]) for site in report["processes"][0]["sites"]] == [
        site["frames"] for site in heapledger.processes("old")[0]["sites"]]
