"""The collector's page, in a browser."""
import pytest


@pytest.fixture
def collector(collect):
    return collect("--http", "127.0.0.1:0")


def wait_for(page, selector, text):
    page.wait_until(f"document.querySelector({selector!r})?.textContent.includes({text!r})")


def test_the_one_that_grows_is_named_and_stays_listed_when_it_dies(page, collector, server):
    *large, grower = [collector.watch(server) for _ in range(6)]
    for process in large:
        process.do("buffer", 50 << 20)
    grower.do("grow")
    page.open(collector.url)
    wait_for(page, "#verdict", "Memory grows in")
    assert page.texts("#verdict")[0].count("pid") == 1
    assert f"(pid {grower.pid})" in page.texts("#verdict")[0]
    service, first, *others = page.rows("#live tbody tr")
    assert service["Running"] == 6 and service["Growth"] == first["Growth"] > 0
    assert all(row["Outstanding"] >= 50 << 20 and row["Resident"] > 0 for row in others)

    page.open(page.evaluate("document.querySelector('a[href*=process]').href"))
    page.choose("measure", "Outstanding")
    page.click('.frame[aria-label*=": keep_entry"]')
    page.wait_until(f"total.dataset.value > {page.total()}")
    assert page.chosen("measure") == "Outstanding" and "keep_entry" in page.texts("#unzoom")[0]

    grower.child.kill()
    wait_for(page, "#live", "Ended")
    assert page.total() > 0 and "cache_insert" in page.functions()
    page.open(collector.url)
    assert f"(pid {grower.pid})" in page.texts("#verdict")[0]
    assert page.rows("#live table:last-of-type tbody tr")[0]["Outstanding"] > 0

    collector.stop()
    wait_for(page, "#age", "The collector does not answer. These figures are")


def test_a_corrupted_process_that_has_exited_keeps_its_findings(page, collector, server):
    healthy, corrupted = collector.watch(server), collector.watch(server)
    corrupted.do("overflow")
    corrupted.stop()
    page.open(collector.url)
    wait_for(page, "#live", "Ended")
    assert page.texts("#verdict")[0].startswith("Heap errors in")
    assert str(healthy.pid) not in page.texts("#verdict")[0]
    for query in (f"pid={corrupted.pid}", "program=server"):
        page.open(f"{collector.url}/?{query}")
        assert "overflow_name" in page.texts(".card")[0]


def test_no_process_and_no_match(page, collector, server):
    page.open(collector.url)
    assert page.texts("#verdict") == ["No process is connected."]
    assert f"HEAPLEDGER_COLLECTOR={collector.address}" in page.texts("#head pre")[0]
    collector.watch(server).do("keep")
    page.open(collector.url + "/?program=<b>sever")
    assert "No process matches program=<b>sever." in page.texts("#head")[0]
    wait_for(page, "#live", "server")
