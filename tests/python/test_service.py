"""Python services under a collector."""
import re
import socket
import sys

import pytest

from collecting import Collector, fetch
from harness import total, wait_until
from pythons import every_python, sites_at

APP = """
HISTORY = []
def remember(request):
    HISTORY.append(request["PATH_INFO"] * 2000)
def app(request, answer):
    remember(request)
    answer("200 OK", [])
    return [b"ok"]
"""


@pytest.mark.real_software
@pytest.mark.parametrize("mode", ["track", "sample"])
def test_the_live_page_shows_the_line_that_grows(heapledger, start, tmp_path, mode):
    (tmp_path / "shop.py").write_text(APP)
    collector = Collector(heapledger, start, "--listen", f"unix:{tmp_path}/s", "--http",
                          "127.0.0.1:0")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        start([sys.executable, "-m", "gunicorn", "-b", f"fd://{listener.fileno()}", "-w", 2,
               "--log-level", "error", "shop:app"], pass_fds=[listener.fileno()],
              env=collector.env | {"HEAPLEDGER_MODE": mode})
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/cart"

    def page_once_it_grows():
        assert {fetch(url) for _ in range(300)} == {(200, b"ok")}
        page = fetch(collector.url + "/?all")[1].decode()
        return re.search("Memory grows by [^<]* in app", page) and page

    page = wait_until(page_once_it_grows, 60)
    assert "shop.py:4" in page and "remember" in page


WORKER = """
import json, sys, threading, time
def churn():
    while True: json.loads(json.dumps([{"n": str(n)} for n in range(200)])), time.sleep(0.0001)
def keep(): return b"x" * int("267")
kept = []
for _ in range(2): threading.Thread(target=churn, daemon=True).start()
for line in sys.stdin:
    verb, count = line.split()
    if verb == "keep": kept += [keep() for _ in range(int(count))]
    if verb == "drop": kept.clear()
    print("ok", flush=True)
"""


@every_python
def test_a_busy_process_is_scanned_and_switched(heapledger, start, tmp_path, python):
    (tmp_path / "main.py").write_text(WORKER)
    collector = Collector(heapledger, start, "--listen", f"unix:{tmp_path}/s")
    worker = collector.watch(python, "main.py", HEAPLEDGER_MODE="track")

    def snapshot(*words):
        assert collector.ask("snapshot", "--pid", worker.pid, "-o", "now", *words).status == 0
        return sites_at(heapledger.processes("now", ["--scope", "app"]), "keep")

    worker.do("keep", 1000)
    for _ in range(3):
        assert total(snapshot("--scan"), "still_reachable") == [300_000, 1000]
        assert heapledger("report", "--fail-on=leak", "now").status == 0
    for mode in ("sample", "track"):
        assert collector.ask("set", "--pid", worker.pid, "--mode", mode).status == 0
        worker.do("drop")
        worker.do("keep", 500)
    assert total(snapshot()) == [150_000, 500]
    worker.stop()
