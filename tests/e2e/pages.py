"""What an HTML report holds, and how a reader uses it."""
import base64
import re
import zlib

from browser import Browser


def readable_text(report):
    """With the description in a page's model, which has every text that the page can show."""
    model = re.search(r'<script id="model"[^>]*>([^<]*)', report)
    if not model:
        return report
    return (report.replace(model[1], "")
            + zlib.decompress(base64.b64decode(model[1])).partition(b"\n")[0].decode())


class Page(Browser):
    def open_output(self, heapledger, *words):
        result = heapledger(*words, "--format=html", "--out=page.html")
        assert result.status == 0, result.err
        self.open(heapledger.folder / "page.html")

    def choose(self, menu, text):
        self.evaluate(f"""(menu => {{
            menu.value = [...menu.options].find(option => option.text.startsWith({text!r})).value;
            menu.dispatchEvent(new Event("change"));
        }})(document.getElementById({menu!r}))""")

    def chosen(self, menu):
        return self.evaluate(f"document.getElementById({menu!r}).selectedOptions[0].text")

    def search(self, text):
        self.click("#search")
        self.evaluate("document.getElementById('search').select()")
        self.call("Input.insertText", text=text)

    def go(self, steps):
        """Back or forward."""
        self.evaluate(f"""new Promise(resolve => {{
            addEventListener("hashchange", () => resolve(), {{once: true}});
            history.go({steps});
        }})""")

    def attribute(self, selector, name):
        return self.evaluate(f"document.querySelector({selector!r}).getAttribute({name!r})")

    def total(self, part="value"):
        return float(self.attribute("#total", f"data-{part}"))

    def rows(self, selector):
        """By title, the number in each cell, None for unknown, or else the text."""
        return self.evaluate(f"""[...document.querySelectorAll({selector!r})].map(row => {{
            const titles = row.closest("table").tHead.rows[0].cells;
            return Object.fromEntries([...row.cells].map((cell, at) => [titles[at].textContent,
                cell.dataset.title ? cell.dataset.value ? +cell.dataset.value : null
                                   : cell.textContent]));
        }})""")

    def sites(self):
        return self.rows("#sites tbody tr:not(.details)")

    def functions(self):
        """Those in the flame graph."""
        return set(self.evaluate(r"""[...document.querySelectorAll(".frame")].map(
            frame => /: (.*?)( \(|, |$)/.exec(frame.ariaLabel)[1])"""))

    def assert_totals_agree(self, title):
        """Those of the bar, the graph and the sites."""
        [text] = self.texts("#total")
        assert self.attribute(".frame", "aria-label") == f"{text}: all"
        assert sum(site[title] for site in self.sites()) == self.total()

    def is_in_view(self, selector):
        return self.evaluate(f"""(element => {{
            const box = element.getBoundingClientRect();
            const there = document.elementFromPoint(box.right - 2, box.y + box.height / 2);
            return element.contains(there);
        }})(document.querySelector({selector!r}))""")

    def contrasts(self, selector):
        """As WCAG defines them, between the text and its background."""
        return self.evaluate(f"""[...document.querySelectorAll({selector!r})].filter(
                element => element.textContent).map(element => {{
            const light = colour => {{
                const [r, g, b] = colour.match(/[0-9.]+/g).map(part => part / 255).map(
                    part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
                return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
            }};
            let behind = element;
            while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)")
                behind = behind.parentElement;
            const {{color, opacity}} = getComputedStyle(element);
            const ratio = light(color) / light(getComputedStyle(behind).backgroundColor);
            return Math.max(ratio, 1 / ratio) * opacity;
        }})""")

    def overflows(self):
        return self.evaluate(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth")
