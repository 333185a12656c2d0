"""The page of a report, as a reader uses it."""
import itertools

from made_up_heaps import process_with_pools
from programs import SLOW_LEAK

MALLOC_CHART = '.chart[data-heap="malloc heap"]'
CACHE_LEGEND = f'{MALLOC_CHART} .legend [data-band="libcache"]'


def test_it_opens_on_what_grows_and_asks_for_nothing(service):
    assert service.chosen("measure") == "Growth"
    assert service.functions() == {"all", "main", "serve", "cache_insert"}
    assert service.texts(".chart h3") == [
        "malloc heap", "mmap heap", "arena heap", "resident memory"]
    assert "iB/s" in service.texts(CACHE_LEGEND)[0]
    assert service.complaints() == []


def test_outstanding_has_every_heap_and_no_byte_twice(service, recordings):
    service.choose("measure", "Outstanding")
    heaps = {heap["name"]: heap["outstanding"]["bytes"]
             for heap in recordings.processes("service")[0]["heaps"]}
    assert service.total() == heaps["malloc"] + heaps["mmap"] > 32 << 20
    assert service.rows("#scopes tfoot tr")[0]["Outstanding"] == service.total()
    service.assert_totals_agree("Outstanding")
    assert "arena heap: 5,000 B" in service.texts("#status")[0]


def test_a_search_finds_the_same_in_every_view(service):
    service.choose("measure", "Outstanding")
    [label] = [site["Your code"] for site in service.sites() if site["Outstanding"] == 11]
    place = label.partition("(")[2].rstrip(")")
    for text, found in [(label, 11), (place, 11), ("NEEDLE", 11), ("arena heap", 5000),
                        ("_table", 4777)]:
        service.search(text)
        assert service.total() == found == service.rows("#scopes tfoot tr")[0]["Outstanding"]
        service.assert_totals_agree("Outstanding")
    service.search("rena")
    assert service.total() == 0 and service.sites() == []


def test_enter_brings_a_small_deep_match_into_view(service):
    service.choose("measure", "Outstanding")
    service.search("needle")
    service.press("Enter")
    service.wait_until("new Promise(requestAnimationFrame)")
    assert service.is_in_view(".frame.match") and service.texts(".frame.match")[0][:6] == "needle"


def test_a_band_a_legend_entry_a_scope_and_a_frame_narrow_the_rest(service):
    def shows_only_the_cache():
        assert {site["Scope"] for site in service.sites()} == {"libcache"}
        assert service.chosen("scope") == "libcache" and "small_table" not in service.functions()
        service.click("#clear")

    service.click(f'{MALLOC_CHART} path[data-band="libcache"]', across=0.8, down=0.95)
    assert 1_200_000 < service.total() <= 2_400_000 and len(service.texts("line.chosen")) == 4
    shows_only_the_cache()
    service.choose("measure", "Allocated")
    service.click(f"{CACHE_LEGEND} button")
    assert service.total() == 2_400_000
    shows_only_the_cache()
    service.click('#scopes tr[data-key*="libcache"]')
    shows_only_the_cache()
    service.click('.frame[aria-label*=": load_model"]')
    assert [row["Allocated"] for row in service.rows("#scopes tbody tr")] == [12 << 20]
    service.assert_totals_agree("Allocated")


def test_a_drag_shows_what_that_time_added(service):
    service.drag(*(service.point_in(f"{MALLOC_CHART} svg", across) for across in (0.5, 0.8)))
    [site] = [site for site in service.sites() if abs(site["Change"]) > 40]
    assert site["Allocated in"].startswith("cache_insert") and 0 < site["Change"] < 2_400_000
    gained = service.total() - service.total("before")
    assert sum(site["Change"] for site in service.sites()) == gained
    assert "Outstanding from" in service.texts("#status")[0]


def test_a_band_can_be_hidden(service):
    for top in ("2.00 MiB", "12.0 MiB"):
        service.click(f'{MALLOC_CHART} [data-band="app"] .hide')
        assert service.texts(f"{MALLOC_CHART} .axis:first-of-type text")[-1] == top


def test_back_forward_and_reload_keep_the_controls_and_views_together(service):
    def state():
        return (service.chosen("measure"), service.evaluate("search.value"), service.total(),
                service.functions(), service.sites())

    states = [state()]
    for step in (lambda: service.choose("measure", "Allocated"), lambda: service.search("_table"),
                 lambda: service.click('.frame[aria-label*=": large_table"]')):
        step()
        states.append(state())
    assert [total for _, _, total, _, _ in states[2:]] == [4777, 3000]
    for steps, position in [(-1, 2), (-2, 0), (1, 1), (2, 3)]:
        service.go(steps)
        assert state() == states[position]
    service.load("Page.reload")
    assert state() == states[3]


def test_keys_move_through_the_graph_and_the_sites(service):
    service.choose("measure", "Allocated")
    service.click(".frame")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        service.press(key)
    assert service.total() == 12 << 20
    service.press("Escape")
    service.press("/")
    service.call("Input.insertText", text="_table")
    assert [site["Allocated"] for site in service.sites()] == [3000, 1000, 777]
    for _ in range(2):
        service.click('#sites th [data-key="Allocated"]')
    assert [site["Allocated"] for site in service.sites()] == [777, 1000, 3000]


def test_a_page_of_the_peak_says_so_and_marks_it(page, recordings):
    page.open_output(recordings, "report", "--at=peak", "service")
    assert page.chosen("at") == "the peak" and page.texts(f"{MALLOC_CHART} line.chosen")
    assert "Outstanding at the peak of the malloc heap" in page.texts("#status")[0]
    assert "load_model" in page.functions()
    page.choose("at", "loaded")
    assert "load_model" not in page.functions()


def test_the_workers_of_a_flat_parent(page, recordings):
    page.open_output(recordings, "report", "workers")
    assert page.texts(CACHE_LEGEND) and page.total() > 0
    *workers, parent = page.rows("#processes tbody tr")
    assert parent["Growth"] == 0 and sum(row["Growth"] for row in workers) == page.total()
    page.click("#processes tbody tr")
    assert page.total() == workers[0]["Growth"] > 0
    page.choose("process", parent["Name"].partition(")")[0])
    assert page.total() == 0 and not page.texts(CACHE_LEGEND)


def test_possibly_lost_bytes_and_deep_stacks(service, recordings):
    service.choose("measure", "Possibly lost")
    assert service.total() == 2002 and "keep_the_middle" in service.functions()
    for ledger, is_cut in [("service", False), ("cut", True)]:
        service.open_output(recordings, "report", ledger)
        service.choose("measure", "Outstanding")
        service.search("needle")
        service.click("#sites tbody tr")
        frames = service.texts("#sites .stack span:first-child")
        assert frames.count("descend") == (31 if is_cut else 91)
        assert ("(cut off by --max-frames)" in frames) == is_cut


def test_the_file_and_line_of_your_code_are_never_cut(service):
    service.choose("measure", "Outstanding")
    service.search("a_function_with")
    place = "#sites tbody tr:last-child td:last-child .place"
    service.point_in(place)
    assert service.texts(place) == [" (app.c:14)"] and service.is_in_view(place)


def test_every_window_and_theme_is_readable(service):
    service.choose("measure", "Allocated")
    service.search("main")
    service.click("#sites tbody tr")
    for width, theme in itertools.product((400, 901, 1280), ("light", "dark")):
        service.set_window(width, theme)
        service.wait_until(f"""(right => right <= {width} && right > {width} - 60)(Math.max(
            ...[...document.querySelectorAll("svg")].map(e => e.getBoundingClientRect().right)))""")
        if service.attribute("html", "data-theme") != theme:
            service.click("#theme")
        assert not service.overflows(), width
        assert min(service.contrasts(".frame, td, h1, .hint, .legend span, .stack span")) >= 4.5
        assert service.evaluate("""Math.min(...[...document.querySelectorAll(".tick text")].map(
            text => text.getBoundingClientRect().height))""") >= 11


def test_no_two_scopes_share_a_colour(page, heapledger, build):
    count = 20
    libraries = [build(f"#include <stdlib.h>\nvoid *get{i}(void) {{ return malloc({900 + i}); }}",
                       "-shared", "-fPIC", name=f"libpart{chr(97 + i)}.so") for i in range(count)]
    heapledger.run(build("#include <unistd.h>\nvoid *kept[99];\nint main(void) {" + "".join(
        f"void *get{i}(void); kept[{i}] = get{i}();" for i in range(count)) + "usleep(99000); }",
        *libraries))
    page.open_output(heapledger, "report", heapledger.ledger)
    for swatches, least in [("#scopes .swatch", count), (f"{MALLOC_CHART} .swatch", 9)]:
        colours = page.evaluate(
            f"[...document.querySelectorAll('{swatches}')].map(each => each.style.background)")
        assert len(set(colours)) == len(colours) >= least


OVERFLOW = r"""
#include <stdlib.h>
#include <string.h>
char *volatile blocks[2];
#line 1 "<img src=x onerror=alert(1)>.c"
void make_name(void) { blocks[0] = malloc(24); }
void make_neighbour(void) { blocks[1] = malloc(24); }
void clean_up(void) { free(blocks[0]); }
int main(void) {
  make_name();
  make_neighbour();
  memset(blocks[0], 'x', blocks[1] - blocks[0] + 4);
  clean_up();
}
"""


def test_an_overflows_card_has_the_text_reports_facts(page, heapledger, build):
    markup = "</script><script>alert(1)</script><!--"
    heapledger.run(build(OVERFLOW, "-w"), markup)
    page.open_output(heapledger, "report", "--private", heapledger.ledger)
    [card] = page.texts(".card")
    text = " ".join(heapledger("report", heapledger.ledger).out.split())
    assert page.texts(".card h3")[0].lower() in text.lower()
    assert "make_name" in card and "make_neighbour" in card.partition("Victim")[2]
    assert "which only found the damage" in card and "is not known" in card and "--pinpoint" in card
    assert "<img src=x" in card and markup in page.texts("#runs")[0]
    assert page.texts("img") == [] and page.complaints() == []


def test_each_further_heap_has_its_chart_with_the_marks(page, heapledger, tmp_path):
    (tmp_path / "pools").write_bytes(process_with_pools())
    page.open_output(heapledger, "report", "pools")
    assert set(page.texts(".chart h3")) >= {
        "malloc heap", "arena heap", "card heap on device 0", "card heap on device 1", "tiles heap"}
    assert set(page.texts("text.mark")) == {"loaded"}
    page.click('#facts tr[data-key="Peaks2"]')
    assert (page.chosen("heap"), page.chosen("at")) == ("arena heap", "the peak")
    assert page.total() == page.rows('#facts tr[data-key="Peaks2"]')[0]["Peak"]


def test_unknown_is_not_none(page, heapledger, build):
    build(SLOW_LEAK, name="grows")
    library = build("#include <stdlib.h>\nvoid* table(void) { return malloc(9); }", "-shared",
                    "-fPIC", name="libbrief.so")
    build("void *table(void), *kept; int main(void) { kept = table(); }", library, name="brief")
    heapledger.run("sh", "-c", "./brief; ./grows 0 600 1000; :")
    page.open_output(heapledger, "report", heapledger.ledger)
    growth = {row["Name"].split()[0]: row["Growth"] for row in page.rows("#scopes tbody tr")}
    assert growth["libbrief"] is None and growth["app"] > 0
