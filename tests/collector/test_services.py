"""Services are told apart in ledgers, reports, metrics, profiles and top."""
import gzip
import os
import re
import signal
import time

import pytest

from collecting import GREETING, chunk, fetch, made_up_process, record
from harness import execute, output_of, pprof_program, sites_in, total, wait_until


@pytest.fixture
def fleet(collect, server):
    """A collector, two workers of search that keep 1 and 2 entries, and billing, which keeps 4."""
    collector = collect("--http", ":0")
    workers = [collector.watch(server, HEAPLEDGER_SERVICE=name, HEAPLEDGER_LABELS=labels)
               for name, labels in [("search", "release=7"), ("search", " release = 8, "),
                                    ("billing", 'app.io/"x"=a=b,scope=mine')]]
    for index, worker in enumerate(workers):
        worker.do("keep", 1 << index)
        collector.snapshot(worker.pid)
    return collector, workers


def entries(processes):
    return total(sites_in(processes, "keep_entry"))[1]


def test_a_folder_of_running_services(heapledger, fleet):
    collector, workers = fleet
    report = heapledger.json("report", collector.folder)
    assert report["complete"] and "Incomplete" not in report["verdict"]
    assert [(process["service"], process["labels"], process["host"], process["end"]["how"])
            for process in report["processes"]] == [
        (name, labels, os.uname().nodename, "running") for name, labels in [
            ("search", {"release": "7"}), ("search", {"release": "8"}),
            ("billing", {'app.io/"x"': "a=b", "scope": "mine"})]]
    text = heapledger("report", collector.folder).out
    assert re.search(r"search: libcache +3,000 B", text)
    assert re.search(r"billing: libcache +4,000 B", text)
    assert re.search(r"(?m)^search +2 +2 +[\d.]+ MiB", text)
    # Nobody has looked for leaks yet.
    assert heapledger("report", "--fail-on", "leak", collector.folder).status == 23

    collector.child.kill()
    collector.child.wait()
    assert not heapledger.json("report", collector.folder)["complete"]


def test_report_and_diff_select_processes(heapledger, fleet):
    collector, workers = fleet
    tomorrow = time.strftime("%Y-%m-%d %H:%M", time.localtime(time.time() + 86400))
    for options, expected in [(["--service", "search"], 3), (["--label", "release=8"], 2),
                              (["--pid", workers[0].pid, "--pid", workers[2].pid], 5),
                              (["--service", "search", "--service", "billing"], 7),
                              (["--from", "1h", "--until", tomorrow], 7)]:
        assert entries(heapledger.processes(collector.folder, options)) == expected, options
    for options in (["--service", "serch"], ["--until", "1h"], ["--from", tomorrow]):
        result = heapledger("report", *options, collector.folder)
        assert result.status == 2 and "those of billing and search" in result.err
    assert collector.ask("snapshot", "--service", "search", "--service", "billing", "-o",
                         "old").status == 0
    workers[2].do("keep", 1000)
    collector.snapshot(workers[2].pid)
    assert [heapledger("diff", "--service", name, "--budget", "libcache=10K", "old",
                       collector.folder).status for name in ("search", "billing")] == [0, 23]


def test_set_and_snapshot_act_on_every_worker(heapledger, fleet):
    collector, workers = fleet
    assert collector.ask("set", "--service", "search", "--mode", "track").out.count("track") == 2
    assert collector.ask("snapshot", *(f"--pid={worker.pid}" for worker in workers), "-o",
                         "all").status == 0
    assert [process["mode"] for process in heapledger.processes("all")] == ["track", "track",
                                                                            "full"]
    assert "no process of the service serch" in collector.ask("set", "--service", "serch",
                                                              "--mode", "track").err
    assert "--pid or --service" in collector.ask("set", "--mode", "track").err

    os.kill(workers[1].pid, signal.SIGSTOP)
    result = collector.ask("snapshot", "--service", "search", "--scan", "--timeout", "2s", "-o",
                           "part")
    assert result.status == 2 and f"process {workers[1].pid} was not scanned" in result.err
    report = heapledger.json("report", "part")
    assert entries(report["processes"]) == 1 and not report["complete"]


def test_top_names_services_and_shows_resident_memory(fleet):
    collector, workers = fleet
    table = collector.ask("top", "--service", "search").out
    assert len(re.findall(r"(?m)^ *\d+ full .* MiB  search: server$", table)) == 2
    assert "billing" not in table


def test_metrics_and_profiles_have_the_labels(fleet, tmp_path):
    collector, workers = fleet
    series = 'outstanding_bytes{{program="server",service="{}",{},scope="libcache"}}'.format
    metrics = collector.metrics(by_service=True)
    assert [metrics[series(*labels)] for labels in [
        ("search", 'release="7"'), ("search", 'release="8"'),
        ("billing", 'app_io__x_="a=b",label_scope="mine"')]] == [1000, 2000, 4000]
    (tmp_path / "heap").write_bytes(fetch(collector.url + "/debug/pprof/heap?service=search")[1])
    tags = output_of([pprof_program(), "-tags", "-unit=B", "-focus=cache_insert", "heap"], tmp_path)
    assert re.search(r"3000.0B .*: search", tags) and re.search(r"2000.0B .*: 8", tags)
    assert "pid" not in tags and "billing" not in tags


def test_one_service_cannot_make_series_without_end(collect):
    collector = collect("--http", ":0")
    for number in range(1, 71):
        with collector.connect() as client:
            client.sendall(GREETING[:24] + chunk(GREETING[48:] + made_up_process(
                origin=(b"jobs", b"job_id=%d" % number)) + record(15, 1), stream=number))

    def allocated():
        return [value for name, value in collector.metrics().items()
                if name.startswith("allocated_bytes_total")]
    wait_until(lambda: sum(allocated()) == 70 * 50)
    assert len(allocated()) == 51


def test_the_profile_stays_within_pyroscopes_limits(collect, server, tmp_path):
    collector = collect("--http", ":0")
    watched = collector.watch(server, HEAPLEDGER_MODE="track")
    watched.do("branch", 30_000)
    watched.do("keep", 5)
    collector.snapshot(watched.pid)

    def profile(query):
        body = fetch(collector.url + "/debug/pprof/allocs" + query)[1]
        (tmp_path / "allocs").write_bytes(body)
        top, raw = (output_of([pprof_program(), form, "-unit=B", "-nodefraction=0", "allocs"],
                              tmp_path) for form in ("-top", "-raw"))
        return (len(gzip.decompress(body)), raw.count("service:"),
                re.search(r"of (\d+)B total", top)[1], top)

    size, samples, allocated, top = profile("")
    assert size < 4 << 20 and 1000 < samples < 16_000
    assert re.search(r"5000B .* cache_insert", top) and "(smaller sites)" in top
    _, all_samples, all_allocated, _ = profile("?whole")
    assert all_samples > 30_000 and all_allocated == allocated


def test_a_bad_list_of_labels_is_told(heapledger):
    result = execute(["/bin/true"], heapledger.folder, env={
        "LD_PRELOAD": heapledger.library, "HEAPLEDGER_LABELS": "release"})
    assert "HEAPLEDGER_LABELS=release is ignored: expected KEY=VALUE" in result.err
