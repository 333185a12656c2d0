"""The page of a diff."""
import re


def test_more_is_a_warning_and_red_and_less_is_blue(page, recordings):
    for pair, is_more in [(("service", "larger"), True), (("larger", "service"), False)]:
        page.open_output(recordings, "diff", *pair)
        assert (page.attribute("#verdict", "class") == "clean") != is_more
        page.choose("measure", "Outstanding")
        style = page.attribute('.frame[aria-label*="large_table"]', "style")
        red, _, blue = map(int, re.findall(r"\d+", style.partition("rgb")[2]))
        assert (red > blue) == is_more
        assert page.sites()[0]["Change"] == ((190 << 20) - 3000) * (1 if is_more else -1)
        assert page.complaints() == []


def test_tables_graph_and_sites_have_the_exports_totals(page, recordings):
    page.open_output(recordings, "diff", "cut", "larger")
    for measure in ("Growth", "Lost", "Outstanding"):
        page.choose("measure", measure)
        [total] = page.rows("#scopes tfoot tr")
        assert [total["Old"], total["New"]] == [page.total("before"), page.total()]
        assert sum(site["Change"] for site in page.sites()) == total["Change"]
    page.choose("heap", "malloc")
    page.assert_totals_agree("New")
    lines = recordings("diff", "--format=folded", "cut", "larger").out.splitlines()
    assert [page.total("before"), page.total()] == [
        sum(int(line.split()[column]) for line in lines) for column in (-2, -1)]
