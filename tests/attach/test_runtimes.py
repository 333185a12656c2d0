"""Interpreters, pools and real servers. With --attach-rounds=500 this is the long trial."""
import shutil
import sys
import threading

import pytest

from attaching import Busy, attach_briefly, build_busy, serve
from cases import compilers_in
from harness import RUNTIMES, finish, output_of, require, sites_in, total, wait_until

PYTHONS = {"own": sys.executable} | {
    path.parents[1].name: path for path in sorted(RUNTIMES.glob("python-3.*/bin/python"))
    if path.parents[1].name not in ("python-3.8", "python-3.14t")}
PYTHON_SERVER = """
import json, sys, threading, zlib
sessions = []
def remember(index):
    sessions.append(f"session {index:092}")
    sessions.append(bytes(3000))
def work():
    while True:
        rows = [{"key": str(number), "square": number * number} for number in range(300)]
        code = compile(f"{len(rows)} + 1", "<made>", "eval")
        text = zlib.decompress(zlib.compress(json.dumps(rows).encode()))
        if json.loads(text) != rows or eval(code) != 301: print("harmed", flush=True)
def spawn(index):
    threading.Thread(target=work, daemon=True).start()
def trace(index):
    import tracemalloc
    tracemalloc.stop() if tracemalloc.is_tracing() else tracemalloc.start()
nothing = int
for line in sys.stdin:
    verb, count = line.split()
    for index in range(int(count)): globals()[verb](index)
    print("ok", flush=True)
"""
JAVA_SERVER = """
import java.util.*;
import java.util.zip.*;
public class Main {
  static void work() {
    for (byte[] packed = new byte[9000], unpacked = new byte[4000];;) {
      byte[] text = String.valueOf(System.nanoTime()).repeat(100).getBytes();
      Deflater deflater = new Deflater();
      Inflater inflater = new Inflater();
      deflater.setInput(text);
      deflater.finish();
      inflater.setInput(packed, 0, deflater.deflate(packed));
      try {
        if (!Arrays.equals(text, Arrays.copyOf(unpacked, inflater.inflate(unpacked))))
          throw new Error();
        Thread brief = new Thread(() -> new ArrayList<>(List.of(1)).toString());
        brief.start();
        brief.join();
      } catch (Throwable error) { System.out.println("harmed"); }
      deflater.end();
      inflater.end();
    }
  }
  public static void main(String[] args) {
    for (int i = 0; i < 3; i++) new Thread(Main::work).start();
    for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); lines.nextLine()) {
      System.gc();
      System.out.println("ok");
    }
    System.exit(0);
  }
}
"""


@pytest.fixture
def rounds(heapledger, pytestconfig):
    """rounds(pid, check) attaches again and again, and checks the program after each time."""
    def attach_often(pid, check):
        for round in range(pytestconfig.getoption("attach_rounds") or 4):
            attach_briefly(heapledger, pid, "--mode=" + ("track", "sample")[round % 2],
                           duration=0.02)
            check()
    return attach_often


def python_server(start, tmp_path, python):
    (tmp_path / "main.py").write_text(PYTHON_SERVER)
    return serve(start, python, "main.py")


@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_python_has_its_lines_and_objects(attach, start, tmp_path, python, threads):
    server = python_server(start, tmp_path, python)
    server.do("spawn", threads)
    for count in (50, 70):
        server.do("remember", 1000)
        recording = attach(server.pid)
        server.do("remember", count)
        process = recording.stop()
        for heap, line in (("pymalloc", 5), ("malloc", 6)):
            blocks = [site["outstanding"]["blocks"]
                      for site in sites_in([process], "remember", heap)
                      if any((frame["function"], frame["line"]) == ("remember", line)
                             for frame in site["frames"])]
            assert max(blocks) == count
    server.stop()


def test_python_with_tracemalloc_coming_and_going(attach, start, tmp_path):
    server = python_server(start, tmp_path, sys.executable)
    for during, after in ((1, 0), (0, 0), (1, 0), (0, 1), (1, 1), (0, 1)):
        recording = attach(server.pid)
        server.do("trace", during)
        server.do("remember", 10)
        recording.stop()
        server.do("trace", after)
        server.do("remember", 10)
    server.stop()


def test_python_may_exit_meanwhile(attach, heapledger, start, tmp_path):
    server = python_server(start, tmp_path, sys.executable)
    server.do("spawn", 2)
    recording = attach(server.pid)
    server.stop()
    assert recording.wait().status == 0
    assert heapledger.processes()[0]["end"] == {"how": "exit", "status": 0}


def test_rounds_on_python(rounds, start, tmp_path):
    server = python_server(start, tmp_path, sys.executable)
    server.do("spawn", 3)
    rounds(server.pid, lambda: server.do("remember"))
    server.stop()


def test_a_pool(attach, build, start):
    require("echo 'int main(){}' | cc -x c - -ltbbmalloc -o /dev/null")
    server = serve(start, build(r"""
        #include <stdio.h>
        void *scalable_malloc(size_t), scalable_free(void *), *kept[100];
        int next;
        void replace(void) {
          scalable_free(kept[next % 100]);
          kept[next++ % 100] = scalable_malloc(72);
        }
        int main(void) {
          for (int count; scanf("%*s %d", &count) == 1; puts("ok"), fflush(stdout))
            while (count--) replace();
        }""", "-ltbbmalloc"))
    server.do("replace", 100)
    recording = attach(server.pid)
    server.do("replace", 130)
    assert total(sites_in([recording.stop()], "replace", "tbb")) == [7200, 100]


@pytest.mark.old_glibc
@pytest.mark.parametrize("jobs", [("sums",), ("churn", "loader", "sleep")], ids="+".join)
@pytest.mark.parametrize("version", ["2.17", "2.28"])
def test_an_old_glibc(attach, start, tmp_path, version, jobs):
    prefix = RUNTIMES / f"glibc-{version}"
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    compilers = compilers_in(
        tmp_path, *(prefix / f"bin/x86_64-conda-linux-gnu-{name}" for name in ("gcc", "g++")),
        f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,-rpath,{libraries}:{prefix}/lib")
    program = Busy(start, build_busy(tmp_path, compilers), *jobs)
    for _ in range(3):
        recording = attach(program.pid)
        assert (recording.stop()["totals"]["allocated"]["blocks"] != 0) == ("churn" in jobs)
    program.assert_unharmed()


@pytest.mark.real_software
def test_rounds_on_redis(heapledger, rounds, start, tmp_path):
    (tmp_path / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
    server = start(["./redis-server", "--port", 0, "--unixsocket", "socket", "--save", "",
                    "--logfile", "log", "--io-threads", 2])
    wait_until((tmp_path / "socket").exists)

    def ask(*words):
        return output_of(["redis-cli", "-s", "socket", *words], tmp_path).strip()

    def check():
        assert ask("eval",
                   "redis.call('del', 'n') for i = 1, 500 do redis.call('rpush', 'n', i) end "
                   "return #table.concat(redis.call('lrange', 'n', 0, -1))", 0) == "1392"
        counts.append(int(ask("incr", "rounds")))

    counts = []
    load = start(["redis-benchmark", "-s", "socket", "-l", "-q", "-r", 5000, "-d", 300, "-c", 4,
                  "-t", "set,get,sadd,spop"])
    threading.Thread(target=load.stdout.read, daemon=True).start()
    rounds(server.pid, check)
    attach_briefly(heapledger, server.pid, duration=1)
    assert heapledger.processes()[0]["totals"]["allocated"]["blocks"] > 1000
    assert counts == list(range(1, len(counts) + 1)) and load.poll() is None
    ask("shutdown", "nosave")
    assert finish(server).status == 0


@pytest.mark.real_software
def test_rounds_on_a_jvm(heapledger, rounds, start, tmp_path):
    (tmp_path / "Main.java").write_text(JAVA_SERVER)
    server = serve(start, "java", "-Xmx200m", "Main.java")
    rounds(server.pid, lambda: server.do("collect"))
    attach_briefly(heapledger, server.pid, duration=1)
    assert total(sites_in(heapledger.processes(options=["--all-sites"]), "deflateInit"),
                 "allocated")[1] > 100
    server.stop()
