"""When findings are noticed, what the program does next, and how they reach the user."""
import os
import re
import resource
import signal

import pytest

from harness import execute, findings_of, finish, names, wait_until

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "unistd"))
FLAGS = ("-w", "-fno-builtin")
OVERRUN = HEADERS + r"""
    char *make_row(void) { return malloc(32); }
    void fill_row(char *row) { memset(row, 'x', 33); }
    int main(void) {
      for (int i = 0; i < 5; i++) { char *row = make_row(); fill_row(row); free(row); }
      puts("survived");
    }"""


def bare(heapledger, **variables):
    return {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_OUTPUT": heapledger.ledger} | variables


def test_repeats_are_counted_and_printed_once(heapledger, build):
    result = execute([build(OVERRUN, *FLAGS)], env=bare(heapledger))
    assert (result.status, result.out) == (0, "survived\n")
    assert result.err.count("heapledger: overflow at offset 32 of a 32-byte block") == 1
    assert [finding["count"] for finding in findings_of(heapledger.processes())] == [5]


def test_suggested_guard_stops_at_the_instruction(heapledger, build):
    program = build(OVERRUN, *FLAGS)
    printed = execute([program], env=bare(heapledger)).err
    [site] = re.findall(r"HEAPLEDGER_GUARD=site:(\w+)", printed)
    assert findings_of(heapledger.processes())[0]["site"] == site
    assert heapledger.run(program, options=[f"--guard=site:{site}"]).status == 128 + signal.SIGSEGV
    [finding] = findings_of(heapledger.processes())
    assert (finding["kind"], finding["site"]) == ("overflow", site)
    assert names(finding["accessed"], "fill_row")


def test_suggested_guard_reaches_damage_within_the_padding(heapledger, build):
    program = build(OVERRUN.replace("32", "10").replace("33", "14"), *FLAGS)
    printed = execute([program], env=bare(heapledger)).err
    advice = dict(re.findall(r"(HEAPLEDGER_GUARD\w*)=(\S+)", printed))
    assert execute([program], env=bare(heapledger, **advice)).status == 128 + signal.SIGSEGV


@pytest.mark.parametrize("guard, matches", [
    ("module:absent", False), ("site:0000000000001234", False), ("size:70-80", False),
    ("module:main", True), ("size:30-40", True), ("all", True)])
def test_guard_that_matches_nothing_is_reported(heapledger, build, guard, matches):
    program = build(OVERRUN.replace("33", "32"), *FLAGS)
    result = heapledger.run(program, options=[f"--guard={guard}"])
    assert result.status == 0
    assert ("No block matched --guard" in heapledger("report", heapledger.ledger).out) != matches


def test_abort_stops_at_once_with_the_finding_delivered(heapledger, build):
    result = heapledger.run(build(OVERRUN, *FLAGS), options=["--on-error=abort"])
    assert (result.status, result.out) == (128 + signal.SIGABRT, "")
    assert [(finding["kind"], finding["count"])
            for finding in findings_of(heapledger.processes())] == [("overflow", 1)]


@pytest.mark.parametrize("fault, kind", [("row[32] = 0;", "overflow"),
                                         ("free(row); row[3] = 0;", "use_after_free")])
def test_sweep_finds_damage_in_a_server_that_only_waits(heapledger, build, start, fault, kind):
    program = build(HEADERS + f"int main(void) {{ char *row = malloc(32); {fault} pause(); }}",
                    *FLAGS)
    server = start([program], env=bare(heapledger))

    def findings():
        report = heapledger("report", "--format", "json", heapledger.ledger)
        return report.status == 0 and findings_of(heapledger.processes())

    assert [(finding["kind"], finding["size"]) for finding in wait_until(findings)] == [(kind, 32)]
    assert server.poll() is None


@pytest.mark.parametrize("mode", ["full", "track"])
@pytest.mark.parametrize("fill", [0, 0x41, 0xff])
def test_overrun_through_live_and_free_neighbours_is_one_finding(heapledger, build, mode, fill):
    program = build(HEADERS + r"""
        char *make_origin(void) { return malloc(200); }
        int main(int argc, char **argv) {
          char *origin = make_origin(), *after[60];
          for (int i = 0; i < 60; i++) after[i] = malloc(200);
          for (int i = 0; i < 60; i += 3) free(after[i]), after[i] = 0;
          memset(origin, atoi(argv[1]), 8000);
          for (int i = 0; i < 3000; i++) free(memset(malloc(200), 1, 200));
          for (int i = 59; i >= 0; i--) free(after[i]);
          free(origin);
          puts("survived");
        }""", *FLAGS)
    result = heapledger.run(program, fill, options=[f"--mode={mode}"])
    assert (result.status, result.out) == (0, "survived\n")
    processes = heapledger.processes()
    [finding] = findings_of(processes)
    assert (finding["kind"], finding["size"], finding["offset"]) == ("overflow", 200, 200)
    assert names(finding["allocated"], "make_origin")
    assert finding["victim_count"] >= 20
    assert processes[0]["totals"]["definitely_lost"]["blocks"] == 0


def test_pointer_read_from_a_freed_block_names_that_block(heapledger, build):
    program = build(HEADERS + r"""
        struct node { struct node *next; long value; };
        void drop(struct node *node) { free(node); }
        long second(struct node *node) { return node->next->value; }
        int main(void) {
          struct node *node = malloc(sizeof *node);
          node->next = node;
          drop(node);
          return second(node);
        }""", *FLAGS)
    assert heapledger.run(program).status == 128 + signal.SIGSEGV
    cause, crash = findings_of(heapledger.processes())
    assert (cause["kind"], cause["size"], crash["kind"]) == ("use_after_free", 16, "crash")
    assert names(cause["freed"], "drop") and names(cause["accessed"], "second")


def test_crash_still_dumps_core(heapledger, build, start):
    def allow_core():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    def ending(env):
        child = start([program], env=env, preexec_fn=allow_core)
        info = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        finish(child)
        return info.si_code, info.si_status

    program = build("int main(void) { return *(volatile int *)8; }")
    assert ending(bare(heapledger)) == ending({})
    assert [finding["kind"] for finding in findings_of(heapledger.processes())] == ["crash"]


def test_near_the_limit_on_mappings_new_blocks_are_still_guarded(heapledger, build):
    with open("/proc/sys/vm/max_map_count") as limit:
        blocks = int(limit.read()) // 2 + 1000
    if blocks > 100_000:
        pytest.skip("vm.max_map_count is too high to reach")
    program = build(HEADERS + r"""
        void write_past(char *block) { block[16] = 1; }
        int main(int argc, char **argv) {
          char *middle = 0;
          for (int i = 0, n = atoi(argv[1]); i < n; i++) {
            char *block = malloc(32);
            if (i == n / 2) middle = block;
          }
          middle[32] = 0;
          write_past(malloc(16));
        }""", *FLAGS)
    result = heapledger.run(program, blocks, options=["--guard=all"], quiet=False)
    assert "canaries instead of guard pages" in " ".join(result.err.split())
    guarded, opened = findings_of(heapledger.processes())
    assert guarded["size"] == 16 and names(guarded["accessed"], "write_past")
    assert (opened["kind"], opened["size"]) == ("overflow", 32)
