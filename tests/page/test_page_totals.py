"""The page's total for any selection is that of the command's own exports."""
import functools
import random
import urllib.parse

import pytest

from harness import ROOT


def lost_bytes(site, *classes):
    return 0 if site["scope"] == "system" else sum(
        site.get(name, {}).get("bytes", 0) for name in classes)


MEASURES = {
    "outstanding": lambda site: site["outstanding"]["bytes"],
    "blocks": lambda site: site["outstanding"]["blocks"],
    "allocated": lambda site: site["allocated"]["bytes"],
    "allocations": lambda site: site["allocated"]["blocks"],
    "lost": lambda site: lost_bytes(site, "definitely_lost", "indirectly_lost"),
    "possiblyLost": lambda site: lost_bytes(site, "possibly_lost"),
    "growth": lambda site: site.get("bytes_per_second", 0) * (site["scope"] != "system"),
}
WORDS = ["", "", "serve", "_table", "cache_insert", "descend", "load_model", "nothing_has_this"]


@pytest.mark.parametrize("ledger", ["service", "workers"])
def test_seeded_selections(chromium, recordings, ledger):
    @functools.cache
    def export(at, heap):
        moment = [f"--at={at if at == 'peak' else f'{at // 1000}ms'}"] if at else []
        return recordings.processes(ledger, ["--all-sites", f"--heap={heap}", *moment])

    def expected(measure, at, heap, process, scope, word):
        return sum(MEASURES[measure](site)
                   for each in export(at, heap) if process in (None, each["pid"])
                   for site in each["sites"]
                   if site["heap"] == heap and scope in ("", site["scope"])
                   and any(word in (frame.get("function") or "") for frame in site["frames"]))

    chromium.set_window(1280, "light")
    chromium.open_output(recordings, "report", ledger)
    keys = {None: ""} | {int(label.partition("pid ")[2][:-1]): key for label,
                         key in chromium.evaluate(
        "[...document.querySelectorAll('#process option')].slice(1).map(o => [o.text, o.value])")}
    rng = random.Random(22)
    times = [1000 * rng.randrange(1, 900) for _ in range(6)]
    totals = set()
    for _ in range(150):
        measure = rng.choice([*MEASURES, *["outstanding"] * 5])
        is_of_moment = measure in ("outstanding", "blocks")
        at, since = (rng.choice(choices) if is_of_moment else ""
                     for choices in (["", "peak", *times], ["", "", "", *times[:3]]))
        rest = heap, process, scope, word = (
            rng.choice(["malloc"] * 4 + ["mmap", "arena"]), rng.choice(list(keys)),
            rng.choice(["", "", "app", "libcache"]), rng.choice(WORDS))
        address = urllib.parse.urlencode({
            "measure": measure, "at": at, "from": since, "heap": f"{heap} heap",
            "process": keys[process], "scope": scope, "search": word})
        chromium.evaluate(f"""history.replaceState(null, "", "#{address}");
                              dispatchEvent(new Event("hashchange"))""")
        assert chromium.total() == expected(measure, at, *rest), address
        assert chromium.total("before") == (expected(measure, since,
                                                     *rest) if since else 0), address
        totals.add(chromium.total())
    assert len(totals) > 15


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/ledgers/*.ledger")),
                         ids=lambda path: path.name)
def test_released_ledgers(chromium, heapledger, path):
    chromium.open_output(heapledger, "report", "--heap=malloc", path)
    chromium.choose("measure", "Outstanding")
    assert chromium.total() == sum(
        process["totals"]["outstanding"]["bytes"] for process in heapledger.processes(path))
