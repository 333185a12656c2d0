"""What attach records, and what its report says."""
import os
import signal
import subprocess
import time

import pytest

from attaching import attach_briefly, build_server, serve, traces_in, wait_until_left
from collecting import Collector
from harness import findings_of, finish, output_of, require, sites_in, total, wait_until
from programs import OWN_MALLOC

# Each line of stdin runs the function of that name, and is answered with "ok".
PRELUDE = r"""
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __cplusplus
#include <new>
#define STEP extern "C" void
#else
#define STEP void
#endif
void *volatile kept[100000], *volatile sink;
STEP nothing(void) {}
int main(void) {
  char name[32];
  for (long count; scanf("%31s %ld", name, &count) == 2; puts("ok"), fflush(stdout))
    while (count--) ((void (*)(void))dlsym(RTLD_DEFAULT, name))();
  return 5;
}
"""
# Fills a cache of 40 MB, and then replaces or adds 10 MB a second.
CACHE = r"""
long turn;
STEP fill(void) { for (int i = 0; i < 4000; i++) kept[i] = memset(malloc(10000), 1, 10000); }
STEP replace(void) {
  free(kept[turn % 4000]);
  kept[turn++ % 4000] = memset(malloc(10000), 1, 10000);
  usleep(900);
}
STEP add(void) { kept[4000 + turn++] = memset(malloc(10000), 1, 10000); usleep(900); }
"""


@pytest.fixture
def stepper(build, start):
    def start_stepper(source, *flags, compiler="cc", **more):
        program = build(PRELUDE + source, "-w", "-rdynamic", "-pthread", *flags, "-ldl",
                        compiler=compiler)
        return serve(start, program, **more)
    return start_stepper


def held(process, function, heap="malloc", key="outstanding"):
    return total(sites_in([process], function, heap), key)


def test_records_new_blocks_and_says_that_older_ones_are_unknown(attach, server):
    server.do("buffer", 1)
    recording = attach(server.pid)
    server.do("keep", 70)
    process = recording.stop()
    [site] = sites_in([process], "keep_entry")
    assert (total([site]), site["scope"]) == ([70_000, 70], "libcache")
    assert process["end"]["how"] == "detached" and process["mode"] == "track"
    assert 500_000 < process["attached"]["older_resident_bytes"] < 2_000_000
    assert "Blocks from before the attach are unknown" in recording.text
    assert "% of resident memory" in recording.text
    assert "corruption was not checked" in recording.text
    assert "no corruption" not in recording.text and "no leak" not in recording.text


def test_each_recording_starts_afresh(attach, server):
    for count in (30, 50, 0):
        recording = attach(server.pid)
        server.do("keep", count)
        assert held(recording.stop(), "keep_entry") == [1000 * count, count]
        server.do("keep", 7)


@pytest.mark.parametrize("has_threads", [False, True])
def test_nothing_is_left_behind(attach, stepper, tmp_path, has_threads):
    program = stepper(r"""
        void *wait_on(void *unused) { pause(); }
        STEP start_thread(void) { pthread_t thread; pthread_create(&thread, 0, wait_on, 0); }
        STEP allocate(void) { free(sink = malloc(1)); }
        void *(*volatile saved)(size_t) = malloc;
        STEP report(void) {
          FILE *file = fopen("addresses", "w");
          fprintf(file, "%p %p %p %p", saved, malloc, dlsym(RTLD_DEFAULT, "free"), mmap);
          fclose(file);
        }""")

    def addresses():
        program.do("report")
        return (tmp_path / "addresses").read_text().split()

    program.do("start_thread", int(has_threads))
    before = traces_in(program.pid), addresses()
    mappings = []
    for _ in range(3):
        recording = attach(program.pid, "--leak-scan=on")
        assert not set(addresses()) & set(before[1])
        recording.stop()
        wait_until_left(program.pid)
        program.do("allocate")
        assert (traces_in(program.pid), addresses()) == before
        mappings.append(len(open(f"/proc/{program.pid}/maps").readlines()))
    assert mappings[1] == mappings[2]


@pytest.mark.parametrize("allocator", ["", "-ljemalloc", "-ltcmalloc_minimal", "-lmimalloc"])
def test_every_call_of_each_allocator(attach, stepper, allocator):
    require(f"echo 'int main(){{}}' | cc -x c - {allocator} -o /dev/null")
    program = stepper(r"""
        extern "C" __attribute__((weak)) void *mi_new(size_t);
        struct alignas(128) Wide { char bytes[256]; };
        STEP make(void) {
          kept[0] = malloc(1);
          kept[1] = calloc(2, 5);
          kept[2] = realloc(malloc(5), 100);
          kept[3] = aligned_alloc(64, 1024);
          posix_memalign((void **)&kept[4], 32, 10000);
          kept[5] = new char[100000];
          kept[6] = new (std::nothrow) long;
          kept[7] = new Wide;
          kept[8] = strdup("abc");
          kept[9] = reallocarray(NULL, 1000, 1000);
          sink = realloc(kept[9], -4096);
          // mimalloc's new ends the program instead.
          if (!mi_new) try { sink = new char[1L << 60]; } catch (...) {}
        }
        STEP drop(void) {
          for (int i : (int[]){0, 1, 2, 3, 4, 8, 9}) free(kept[i]);
          delete[] (char *)kept[5];
          delete (long *)kept[6];
          delete (Wide *)kept[7];
        }
        """, "-std=c++17", "-fpermissive", "-Wl,--no-as-needed", *allocator.split(), compiler="c++")
    program.do("make")
    recording = attach(program.pid)
    for step in ("drop", "make", "drop", "make"):
        program.do(step)
    process = recording.stop()
    assert held(process, "make") == [1_111_135 + 8 + 256 + 4, 10]
    assert findings_of([process]) == [] and process["coverage"]["allocations"] == "checked"


def test_mappings_and_a_plugin_that_comes_later(attach, build, stepper):
    build("#include <stdlib.h>\nvoid *plugin_block(void) { return malloc(777); }", "-shared",
          "-fPIC", name="libplugin.so")
    program = stepper(r"""
        STEP map(void) { sink = mmap(0, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
        STEP unmap(void) { munmap(sink, 1 << 20); }
        STEP plug(void) {
          void *plugin = dlopen("./libplugin.so", RTLD_LAZY | RTLD_DEEPBIND);
          kept[0] = ((void *(*)(void))dlsym(plugin, "plugin_block"))();
          dlclose(plugin);
        }""")
    program.do("map")
    recording = attach(program.pid)
    for step, count in (("unmap", 1), ("map", 3), ("unmap", 1), ("plug", 2)):
        program.do(step, count)
    process = recording.stop()
    assert held(process, "map", "mmap") == [2 << 20, 2]
    assert held(process, "plugin_block") == [2 * 777, 2]


@pytest.mark.parametrize("mode", ["track", "sample"])
@pytest.mark.parametrize("step, grows", [("add", True), ("replace", False)])
def test_a_cache_that_turns_over_is_no_growth(attach, heapledger, stepper, mode, step, grows):
    program = stepper(CACHE)
    program.do("fill")
    recording = attach(program.pid, f"--mode={mode}", "--sample-bytes=32K")
    program.do(step, 2000)
    process = recording.stop()
    assert held(process, step)[0] == pytest.approx(20e6, rel=0.25 if mode == "sample" else 0)
    assert ("Memory grows by" in recording.text) == grows, recording.text
    assert ("may only replace blocks from before" in recording.text) != grows
    gate = heapledger("report", "--fail-on=growth", heapledger.ledger)
    assert gate.status == 23 and ("cannot be checked" in gate.out) != grows


def test_frees_through_a_pointer_on_the_heap_are_no_growth(attach, stepper):
    program = stepper(r"""
        void (**table)(void *);
        long turn;
        STEP prepare(void) { *(table = malloc(8)) = free; }
        STEP cycle(void) {
          (*table)(sink = malloc(2000 + turn++ * 16));
          kept[turn] = malloc(24);
        }""")
    program.do("prepare")
    recording = attach(program.pid, "--leak-scan=on")
    program.do("cycle", 2000)
    process = recording.stop()
    assert held(process, "cycle")[0] < 100_000
    assert held(process, "cycle", key="definitely_lost") == [0, 0]
    assert process["coverage"]["allocations"] == "blind_spot" and "cannot see" in recording.text


def test_the_scan_calls_only_lost_blocks_lost(attach, stepper):
    program = stepper(r"""
        void **older;
        STEP prepare(void) { older = malloc(8); }
        STEP put_in_older(void) { *older = malloc(300); }
        STEP put_in_global(void) { kept[0] = malloc(200); }
        STEP lose(void) { sink = malloc(100000); sink = NULL; }""")
    program.do("prepare")
    recording = attach(program.pid, "--leak-scan=on")
    for step, count in (("lose", 20), ("put_in_older", 1), ("put_in_global", 1)):
        program.do(step, count)
    process = recording.stop()
    # A stale word on the stack may keep the last.
    assert held(process, "lose", key="definitely_lost")[1] in (19, 20)
    assert held(process, "put_in_older", key="still_reachable") == [300, 1]
    [site] = sites_in([process], "put_in_global")
    assert site["held_by"][0]["name"] == "kept"
    assert "The leak scan paused the program for" in recording.text


def test_gates_do_not_pass_on_what_was_not_checked(heapledger, server):
    attach_briefly(heapledger, server.pid, duration=0.3)
    for gate in ("leak", "finding"):
        result = heapledger("report", "--fail-on", gate, heapledger.ledger)
        assert result.status == 23 and "cannot be checked" in result.out


def test_it_ends_with_the_process(attach, heapledger, stepper):
    program = stepper("STEP keep(void) { kept[0] = malloc(55); }")
    recording = attach(program.pid)
    assert finish(program.child, "keep 1\n").status == 5
    assert recording.wait().status == 0
    [process] = heapledger.processes()
    assert (process["end"], held(process, "keep")) == ({"how": "exit", "status": 5}, [55, 1])


def test_a_process_that_is_killed_is_incomplete(attach, server):
    recording = attach(server.pid)
    server.child.send_signal(signal.SIGTERM)
    assert recording.wait().status == 0
    assert "Incomplete" in recording.text and "SIGTERM" in recording.text


def test_exec_ends_it(attach, stepper):
    program = stepper('STEP become(void) { execlp("sh", "sh", "-c", "echo ok; exec cat", NULL); }')
    recording = attach(program.pid)
    program.do("become")
    assert recording.wait().status == 0
    assert "Incomplete" in recording.text and "called exec" in recording.text


def test_children_go_free_and_are_named(attach, stepper):
    program = stepper(r"""
        STEP idle_child(void) { if (fork() == 0) for (;;) pause(); }
        STEP busy_child(void) {
          int status;
          if (fork() == 0) {
            kept[0] = malloc(999);
            Dl_info info;
            _exit(!dladdr(malloc, &info) || !strstr(info.dli_fname, "libc.so"));
          }
          if (wait(&status) < 0 || status != 0) abort();
        }""")
    program.do("idle_child")
    recording = attach(program.pid)
    program.do("busy_child", 3)
    assert held(recording.stop(), "busy_child") == [0, 0]
    assert "Its child processes were not recorded" in recording.text


def test_an_allocator_in_the_executable_is_a_blind_spot(attach, build, start):
    program = start([build(OWN_MALLOC, "-rdynamic")], stdin=subprocess.PIPE)
    time.sleep(0.1)
    recording = attach(program.pid)
    assert recording.stop()["coverage"]["allocations"] == "blind_spot"
    assert "defines malloc itself" in recording.text


def test_libraries_that_were_replaced_on_disk(attach, start, tmp_path):
    libc = output_of(["cc", "-print-file-name=libc.so.6"]).strip()
    output_of(["cp", "-L", libc, tmp_path])
    server = serve(start, build_server(tmp_path), env={"LD_LIBRARY_PATH": tmp_path})
    for name in ("libc.so.6", "server"):
        (tmp_path / name).unlink()
    for _ in range(2):
        recording = attach(server.pid)
        server.do("keep", 4)
        assert held(recording.stop(), "keep_entry") == [4000, 4]


@pytest.mark.parametrize("timer", ["on", "off"])
def test_a_preloaded_process_is_switched_and_read(attach, heapledger, start, tmp_path, timer):
    collector = Collector(heapledger, start, "--listen", f"unix:{tmp_path}/socket")
    server = collector.watch(build_server(tmp_path), HEAPLEDGER_MODE="sample",
                             HEAPLEDGER_TIMER_THREAD=timer)
    server.do("buffer", 64 << 20)
    before = traces_in(server.pid)
    recording = attach(server.pid)
    assert "preloaded" in recording.greeting
    server.do("keep", 9)
    process = recording.stop()
    assert held(process, "keep_entry") == [9000, 9] and "attached" not in process
    assert held(process, "keep_buffer") == [64 << 20, 1]
    wait_until(lambda: traces_in(server.pid) == before)
    server.stop()
    collector.stop()
    [own] = heapledger.processes(collector.folder)
    assert [change["mode"] for change in own["modes"]] == ["sample", "track", "sample"]
    assert held(own, "keep_entry") == [9000, 9]


@pytest.mark.parametrize("address", ["unix:{}/socket", "tcp:127.0.0.1:0"])
def test_streams_to_a_collector(attach, heapledger, server, start, tmp_path, address):
    env = {"HEAPLEDGER_TOKEN": "word"}
    collector = Collector(heapledger, start, "--listen", address.format(tmp_path), env=env)
    refused = heapledger("attach", "--pid", server.pid, "--collector", collector.address)
    assert refused.status == 1 and "HEAPLEDGER_TOKEN" in refused.err
    recording = attach(server.pid, "--collector", collector.address, env=env)
    server.do("keep", 12)
    wait_until(lambda: collector.ask("snapshot", "--pid", server.pid, "-o", "now.ledger",
                                     env=env).status == 0)
    assert held(heapledger.processes("now.ledger")[0], "keep_entry") == [12_000, 12]
    recording.child.send_signal(signal.SIGTERM)
    assert recording.wait().status == 0
    collector.stop()
    assert heapledger.processes(collector.folder)[0]["end"]["how"] == "detached"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("has_threads", [False, True])
def test_a_container_without_our_files_or_proc(attach, start, tmp_path, has_threads):
    require("unshare --mount --pid --net --fork true")
    program = build_server(tmp_path)
    files = [word for word in output_of(["ldd", program]).split() if word.startswith("/")]
    root = tmp_path / "root"
    root.mkdir()
    output_of(["cp", "-L", "--parents", program, *files, root])
    output_of(["chmod", "-R", "a+rX", root])
    for name in ("server", "libcache.so"):
        (tmp_path / name).unlink()
    server = serve(start, "unshare", "--mount", "--pid", "--net", "--fork", "chroot",
                   "--userspec=65534:65534", root, program)
    server.do("churn", int(has_threads))
    [pid] = open(f"/proc/{server.pid}/task/{server.pid}/children").read().split()
    recording = attach(pid)
    server.do("keep", 6)
    process = recording.stop()
    assert held(process, "cache_insert") == [6000, 6] and process["pid"] == 1
    assert process["memory"]["resident_bytes"] > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_our_thread_gives_up_root_with_the_program(attach, stepper):
    program = stepper("STEP drop(void) { if (setuid(65534)) abort(); kept[0] = malloc(5); }")
    recording = attach(program.pid)
    program.do("drop")
    statuses = output_of(["sh", "-c", f"grep -h ^Uid /proc/{program.pid}/task/*/status"])
    assert statuses.split() == ["Uid:", *["65534"] * 4] * 2
    assert held(recording.stop(), "drop") == [5, 1]


def test_it_leaves_before_the_program_enters_a_sandbox(attach, stepper):
    program = stepper(r"""
        #include <sys/prctl.h>
        STEP confine(void) { if (prctl(PR_SET_SECCOMP, 1)) abort(); }
        STEP allocate(void) { free(sink = malloc(10)); }""")
    recording = attach(program.pid)
    program.do("confine")
    program.do("allocate")
    assert recording.wait().status == 0 and "ended early" in recording.text
