"""`heapledger collect --http`, with pprof as one of its clients."""
import base64
import gzip
import os
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

from collecting import GREETING, chunk, fetch, made_up_process
from harness import output_of, pprof_program, wait_until
from made_up_heaps import process_with_pools

CACHE_LABELS = '{program="server",scope="libcache"}'


def test_growth_that_no_site_explains_has_its_part_in_the_metrics(collect, build):
    collector = collect("--http", "127.0.0.1:0")
    collector.start([build(r"""
        #include <string.h>
        #include <unistd.h>
        char table[4000][1 << 16];
        int main(void) { for (int i = 0; i < 4000; i++, usleep(5000)) memset(table[i], 1, 65536); }
        """, name="filler")], env=collector.env)
    labels = '{program="filler",part="rest"}'
    wait_until(lambda: collector.metrics().get("resident_growth_bytes_per_second" + labels))
    assert collector.metrics()["resident_part_bytes" + labels] > 4 << 20


def test_further_heaps_have_their_own_metrics_rows_and_profiles(collect, tmp_path):
    collector = collect("--http", "127.0.0.1:0")
    with collector.connect() as client:
        client.sendall(process_with_pools(has_ended=False))
        series = '{}_bytes{{program="app",scope="app"{}}}'.format
        wait_until(lambda: collector.metrics().get(series("outstanding", "")) == 4000)
        metrics = collector.metrics()
        assert metrics[series("mapped", "")] == 8000
        assert {name: value for name, value in metrics.items()
                if name.startswith("heap_outstanding_bytes")} == {
            series("heap_outstanding", ',heap="arena",within="malloc"'): 3000,
            series("heap_outstanding", ',heap="tiles",within="arena"'): 2000,
            series("heap_outstanding", ',heap="card",device="0"'): 500,
            series("heap_outstanding", ',heap="card",device="1"'): 700}
        table = collector.ask("top", "--pid", os.getpid()).out
        assert re.search(r"4,000 B .*\(all scopes\)", table)
        assert re.search(r"2,000 B .*app \(tiles heap\)", table)
        (tmp_path / "tiles").write_bytes(fetch(collector.url + "/debug/pprof/heap?heap=tiles")[1])
        assert "of 2000B total" in output_of([pprof_program(), "-top", "-unit=B", "tiles"],
                                             tmp_path)


def test_counters_keep_what_ended_processes_did(collect, server):
    collector = collect("--http", ":0")
    first, second, unscraped = [collector.watch(server) for _ in range(3)]
    unscraped.do("keep", 1)
    unscraped.do("overflow", 3)
    unscraped.stop()
    first.do("keep", 10)
    second.do("keep", 100)

    def cache():
        metrics = collector.metrics()
        return [metrics.get(name + CACHE_LABELS)
                for name in ("outstanding_bytes", "allocated_bytes_total")]

    wait_until(lambda: cache() == [110_000, 111_000])
    second.do("keep", 1000)
    second.stop()
    wait_until(lambda: cache() == [10_000, 1_111_000])
    metrics = collector.metrics()
    assert metrics['findings_total{program="server",kind="overflow"}'] == 3
    assert metrics['processes{program="server",mode="full"}'] == 1


def test_a_process_that_connects_again_is_counted_once(collect):
    collector = collect("--http", ":0")
    series = 'outstanding_bytes{program="app",scope="app"}'
    for _ in range(2):
        with collector.connect() as client:
            client.sendall(GREETING + chunk(made_up_process()))
            wait_until(lambda: collector.metrics().get(series) == 50)
        wait_until(lambda: collector.metrics()[series] == 0)
    assert collector.metrics()['allocated_bytes_total{program="app",scope="app"}'] == 50


def test_pprof_fetches_the_live_profile(collect, server, tmp_path):
    collector = collect("--http", ":0")
    other = collector.watch(shutil.copy(server, tmp_path / "other"))
    watched = collector.watch(server)
    watched.do("keep", 12)
    other.do("keep", 1)
    tool = pprof_program()

    def pprof(form, path):
        for process in (watched, other):
            collector.snapshot(process.pid)
        return output_of([tool, "-symbolize=none", "-unit=B", form, collector.url + path],
                         env={"PPROF_TMPDIR": tmp_path, "HOME": tmp_path, "no_proxy": "127.0.0.1"})

    top = pprof("-top", "/debug/pprof/heap")
    assert "Type: inuse_space" in top and re.search(r"13000B .* cache_insert", top)
    top = pprof("-top", f"/debug/pprof/allocs?pid={watched.pid}")
    assert "Type: alloc_space" in top and re.search(r"12000B .* cache_insert", top)
    assert re.search(r" 1000B .* cache_insert", pprof("-top", "/debug/pprof/heap?program=other"))
    assert re.search(r"13000.0B .*: libcache", pprof("-tags", "/debug/pprof/heap"))

    # A scraper subtracts samples that have the same addresses, whatever else has changed.
    def addresses(query):
        return re.findall(r"(0x\w+) M=\d+ (?:keep_entry|cache_insert)",
                          pprof("-raw", "/debug/pprof/allocs" + query))
    before = addresses(f"?pid={watched.pid}")
    other.do("buffer", 1 << 20)
    assert len(before) == 2 and set(before) <= set(addresses(""))


def test_the_report_is_live(collect, server):
    collector = collect("--http", ":0")
    assert fetch(collector.url)[0] == fetch(collector.url + "/debug/pprof/heap")[0] == 200
    watched = collector.watch(server)
    watched.do("keep")
    wait_until(lambda: b"cache_insert" in fetch(collector.url + "/?all")[1])
    assert b"overflow_name" not in fetch(collector.url + "/?all")[1]
    watched.do("overflow")
    wait_until(lambda: b"overflow_name" in fetch(f"{collector.url}/?pid={watched.pid}")[1])
    assert fetch(collector.url + "/?pid=1")[0] == 404


def test_who_may_ask_for_what(collect, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    url = collect("--http", ":0", "--http-token-file", "token").url
    basic = "Basic " + base64.b64encode(b"anyone:sesame").decode()
    assert fetch(url + "/healthz") == (200, b"ok\n")
    for path in ("/", "/metrics", "/debug/pprof/heap"):
        assert [fetch(url + path, Authorization=given)[0]
                for given in ("", "Bearer sesam", "Bearer sesame", basic)] == [401, 401, 200, 200]

    url = collect("--listen", "unix:other", "--http", ":0").url
    assert url.startswith("http://127.0.0.1:")
    assert fetch(url + "/metrics", Host="rebound.example")[0] == 403
    assert fetch(url + "/metrics", method="DELETE")[0] == 405
    assert fetch(url + "/debug/pprof/profile")[0] == 404
    assert fetch(url + "/debug/pprof/allocs?seconds=30")[0] == 400


def test_the_forms_of_requests_and_responses(collect, server, tmp_path):
    collector = collect("--http", ":0")
    watched = collector.watch(shutil.copy(server, tmp_path / "a b+c"))
    watched.do("keep")
    for query in ("program=a+b%2Bc", "x&%70rogram=a%20b%2bc&y=%"):
        wait_until(lambda: b"cache_insert" in fetch(f"{collector.url}/?{query}")[1])
    assert b"cache_insert" not in fetch(collector.url + "/?program=a+b+c")[1]
    assert gzip.decompress(
        fetch(collector.url + "/healthz", **{"Accept-Encoding": "br, gzip;q=0.5"})[1]) == b"ok\n"

    def exchange(request):
        with socket.create_connection(("127.0.0.1", collector.url.rpartition(":")[2])) as client:
            client.sendall(request)
            return client.makefile("rb").read()

    head = exchange(b"HEAD /healthz HTTP/1.0\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200 ") and head.endswith(b"Content-Length: 3\r\n\r\n")
    assert re.match(rb"(?s)HTTP/1.1 400 .*not an HTTP request: bad", exchange(b"hello\r\n\r\n"))


def test_many_askers_while_processes_come_and_go(collect, server):
    collector = collect("--http", ":0")
    steady = collector.watch(server)
    steady.do("grow")
    steady.do("churn")

    def come_and_go(rounds):
        watched = collector.watch(server)
        watched.do("branch", 100 * rounds)
        collector.snapshot(watched.pid, "--scan", ledger=f"{rounds}.ledger")
        watched.stop()
        return collector.ask("top").status == 0

    port = int(collector.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as stalled, ThreadPoolExecutor(8) as pool:
        stalled.sendall(b"GET /metrics HT")
        jobs = []
        for rounds in range(1, 7):
            jobs.append(pool.submit(come_and_go, rounds))
            jobs += [pool.submit(lambda path=path: fetch(collector.url + path)[0] == 200)
                     for path in ("/", "/?all", "/metrics", "/debug/pprof/allocs") * 2]
        assert all(job.result() for job in jobs)
        assert len(collector.stop()) == 7
