"""The files in collector/deploy, with the real Prometheus and promtool."""
import json
import os
import re
import shutil
import socket
import sys
import urllib.parse
from pathlib import Path

import pytest

from collecting import fetch
from harness import ROOT, output_of, wait_until

DEPLOY = ROOT / "collector/deploy"

SERVICE = """
import sys, time
kept = [bytes(int(sys.argv[1]))]
while True:
    entry = bytes(20_000)
    if "leak" in sys.argv:
        kept.append(entry)
    time.sleep(0.02)
"""


def program(name):
    unpacked = [f"{ROOT}/build/{package}/usr/bin" for package in ("prometheus", "promtool")]
    found = shutil.which(name, path=":".join([*unpacked, os.environ["PATH"]]))
    if not found and name == "promtool" and shutil.which("prometheus"):
        pytest.skip("conda-forge's Prometheus comes without promtool")
    assert found, f"scripts/test provides {name}"
    return found


@pytest.fixture
def prometheus(start, tmp_path):
    """prometheus(*collectors) returns query(expression, *labels). The alerts' minutes are short."""
    def start_one(*collectors):
        rules = (DEPLOY / "alerts.yml").read_text()
        (tmp_path / "alerts.yml").write_text(
            re.sub(r"for: \d+m", "for: 2s", rules).replace("[10m]", "[3s]"))
        targets = '", "'.join(collector.url.removeprefix("http://") for collector in collectors)
        (tmp_path / "prometheus.yml").write_text(
            "global: {evaluation_interval: 500ms}\n" + (DEPLOY / "prometheus.yml").read_text()
            .replace("127.0.0.1:9771", targets).replace("15s", "1s"))
        with socket.create_server(("127.0.0.1", 0)) as unused:
            address = "%s:%d" % unused.getsockname()
        with (tmp_path / "prometheus.out").open("w") as log:
            start([program("prometheus"), "--config.file=prometheus.yml",
                   "--storage.tsdb.path=data", f"--web.listen-address={address}"], stderr=log)
        wait_until(lambda: "Server is ready" in (tmp_path / "prometheus.out").read_text())

        def query(expression, *labels):
            quoted = urllib.parse.quote(expression)
            status, body = fetch(f"http://{address}/api/v1/query?query={quoted}")
            assert status == 200, body
            return {" ".join(result["metric"].get(label, "") for label in labels):
                    float(result["value"][1]) for result in json.loads(body)["data"]["result"]}
        return query
    return start_one


def test_promtool_accepts_the_configuration_and_the_alerts_fire():
    promtool = program("promtool")
    assert "7 rules found" in output_of([promtool, "check", "config", DEPLOY / "prometheus.yml"])
    output_of([promtool, "test", "rules", Path(__file__).with_name("alerts_test.yml")])


def test_promtool_accepts_the_metrics(collect, server):
    collector = collect("--http", ":0")
    watched = collector.watch(server, HEAPLEDGER_LABELS='7=a,a.b=",a-b=\\,__name__=x,le=1')
    watched.do("keep")
    watched.do("overflow")
    wait_until(lambda: any(name.startswith("findings_total") for name in collector.metrics()))
    output_of([program("promtool"), "check", "metrics"],
              input=fetch(collector.url + "/metrics")[1].decode())


def test_growth_and_corruption_are_read_back_by_scope(collect, server, prometheus):
    collector = collect("--http", "127.0.0.1:0")
    watched = collector.watch(server)
    watched.do("buffer", 50_000)
    watched.do("grow")
    watched.do("overflow")
    query = prometheus(collector)
    wait_until(lambda: query("count_over_time(heapledger_outstanding_bytes[1m]) >= 4"), 90)
    slopes = query('deriv(heapledger_outstanding_bytes{program="server"}[1m])', "scope")
    assert 10_000 < slopes["libcache"] < 600_000 and slopes["app"] == 0
    assert query("heapledger_outstanding_bytes", "scope")["app"] == 50_000
    rates = wait_until(lambda: query('{__name__=~"program_scope_heap:.*",heap="malloc"} > 0',
                                     "scope"))
    assert list(rates) == ["libcache"] and 10_000 < rates["libcache"] < 600_000
    assert wait_until(lambda: query('ALERTS{alertname="HeapCorruption",alertstate="firing"}',
                                    "kind")) == {"overflow": 1}


def test_the_alert_and_the_dashboard_tell_two_python_services_apart(collect, start, prometheus,
                                                                    heapledger, tmp_path):
    heapledger.run("true")
    if not heapledger.processes()[0]["service"].startswith("true"):
        pytest.skip("the systemd unit or the pod of the tests would name both services")
    first, second = (collect("--listen", f"unix:{name}", "--http", ":0", folder=name + ".d")
                     for name in "ab")
    for collector, script, release, arguments in [
            (first, "billing", 7, [1_000_000, "leak"]), (first, "search", 7, [2_000_000]),
            (second, "search", 7, [2_000_000]), (second, "search", 8, [5_000_000])]:
        (tmp_path / f"{script}.py").write_text(SERVICE)
        start([sys.executable, "-S", f"{script}.py", *arguments], env=collector.env | {
            "HEAPLEDGER_LABELS": f"release={release}", "HEAPLEDGER_MODE": "track"})
    query = prometheus(first, second)
    # In a container, a name ends with its ID.
    firing = wait_until(lambda: query('ALERTS{alertname="HeapGrows",alertstate="firing"}',
                                      "service", "scope"), 90)
    assert [re.sub(r"@\w+", "", name) for name in firing] == ["billing app"]

    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())

    def panel(title):
        [found] = [each for each in dashboard["panels"] if each["title"].startswith(title)]
        answers = {}
        for target in found["targets"]:
            expression = target["expr"]
            for name, value in dict(service=".*", instance=".*", old="7", new="8").items():
                expression = expression.replace("$" + name, value)
            answers |= query(expression, *re.findall(r"{{(\w+)}}", target["legendFormat"]))
        return {re.sub(r"@\w+", "", name): value for name, value in answers.items()}

    wait_until(lambda: panel("Processes") == {"billing": 1, "search": 3})
    wait_until(lambda: abs(panel("Each process of release").get("search app", 0) - 3e6) < 50_000)
    assert list(panel("Growth")) == ["billing app malloc"]
    assert 9e6 < panel("Outstanding in malloc")["search app"] < 9.3e6
    assert panel("Resident memory")["search"] > 9e6
    assert panel("Outstanding in the other")["search pymalloc"] > 0
    assert set(panel("Findings").values()) == set(panel("Recordings lost").values()) == {0}
    assert len(panel("Recordings lost")) == 2

    # The rest have figures only under a limit; promtool has tested the alerts on them.
    known = fetch(first.url + "/metrics")[1].decode() + (DEPLOY / "alerts.yml").read_text()
    for each in dashboard["panels"]:
        panel(each["title"])
    for metric in set(re.findall(r"heapledger_\w+", json.dumps(dashboard))):
        assert f"TYPE {metric} " in known
