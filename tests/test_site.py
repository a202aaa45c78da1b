"""The built site and a report, in headless Chromium. `make docs` builds the site."""

import os
import re
import shutil
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import benford_research as br

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
SITE = ROOT / "_docs"
PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1400, "height": 900}
RAW_LATEX = re.compile(r"\\[a-zA-Z]{2,}|\$\$|\$[^\s$\d][^$\n]*\$")
RAW_MARKUP = re.compile(r"#\| ?\w|^:::|\]\([\w./-]+\.ipynb|^\|[-| ]+\|$", re.MULTILINE)
FACTS = """() => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const copy = (document.querySelector("main") || document.body).cloneNode(true);
    const code = [...copy.querySelectorAll("div.sourceCode")].map((block) => block.textContent);
    copy.querySelectorAll("pre, code, script, style, math").forEach((node) => node.remove());
    const label = (node) => node.alt || node.getAttribute("aria-label") || node.querySelector("title")?.textContent;
    all("main details").forEach((part) => (part.open = true));
    document.dispatchEvent(new Event("toggle"));
    const clipped = (table) => table.scrollWidth > table.clientWidth + 1
        || table.getBoundingClientRect().right > document.documentElement.clientWidth;
    const split = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        for (const found of texts.currentNode.data.matchAll(/\\[[×+−-]\\d[\\d.]*,\\s[×+−-]\\d[\\d.]*\\]/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, found.index);
            range.setEnd(texts.currentNode, found.index + found[0].length);
            if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) split.push(found[0]);
        }
    }
    return {
        split,
        clipped: all("main table").filter(clipped).map((table) => table.textContent.trim().slice(0, 40)),
        prose: copy.textContent,
        directives: code.filter((text) => /^#\\|/m.test(text)).map((text) => text.slice(0, 60)),
        links: all("a[href]").map((link) => link.href),
        ids: all("[id]").map((node) => node.id),
        formulas: all("math").length,
        figures: copy.querySelectorAll("img, svg").length,
        broken: all("img").filter((image) => !image.naturalWidth).map((image) => image.src.slice(0, 80)),
        unlabelled: all("img, svg").filter((node) => !label(node) && !node.closest("[role=img][aria-label], button"))
            .map((node) => node.outerHTML.slice(0, 80)),
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    };
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):  # the tab has moved on
            super().handle()


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("chromium is not on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium has no sandbox for root
        launched = playwright.chromium.launch(executable_path=program, chromium_sandbox=not is_root)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def site():
    if not (SITE / "index.html").exists():
        pytest.skip("the site is not built: run `make docs`")
    return SITE


@contextmanager
def visiting(browser, folder, size):
    "A tab on `folder`, served on the loopback address. It notes errors, and stops any request to another host."
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, page, faults = f"http://127.0.0.1:{server.server_port}/", browser.new_page(viewport=size), []

        def refuse(route):
            faults.append(f"request to {route.request.url}")
            route.abort()

        page.set_default_timeout(120_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), refuse)
        page.on("console", lambda m: m.type == "error" and faults.append(f"console: {m.text} {m.location['url']}"))
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        try:
            yield SimpleNamespace(home=home, page=page, faults=faults)
        finally:
            page.close()
            server.shutdown()


def survey(browser, folder):
    "What a reader with a phone finds on each page in `folder`, and what is wrong there."
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.html"))
    found, faults = {}, []
    with visiting(browser, folder, PHONE) as tab:
        for name in names:
            tab.page.goto(tab.home + name)
            facts = found[name] = SimpleNamespace(**tab.page.evaluate(FACTS))
            tab.faults += [f"missing image {image}" for image in facts.broken]
            tab.faults += [f"no alternative text: {figure}" for figure in facts.unlabelled]
            tab.faults += [f"raw LaTeX: {text}" for text in RAW_LATEX.findall(facts.prose)]
            tab.faults += [f"raw markup: {text}" for text in RAW_MARKUP.findall(facts.prose) + facts.directives]
            tab.faults += [f"clipped table: {text!r}" for text in facts.clipped]
            tab.faults += [f"interval on two lines: {text}" for text in facts.split]
            tab.faults += [f"scrolls sideways by {facts.overflow} pixels"] * (facts.overflow > 0)
            faults += [f"{name}: {fault}" for fault in tab.faults]
            tab.faults.clear()
    for name, facts in found.items():
        for link in {link.removeprefix(tab.home) for link in facts.links if link.startswith(tab.home)}:
            path, anchor = unquote(urlsplit(link).path) or "index.html", unquote(urlsplit(link).fragment)
            is_page = (folder / path).is_file() and not path.endswith((".ipynb", ".md"))
            if not is_page or (anchor and path in found and anchor not in found[path].ids):
                faults.append(f"{name}: dead link {link}")
    return found, faults


def test_every_page(browser, site):
    found, faults = survey(browser, site)
    assert not faults, "\n".join(faults)
    notebooks = (path.relative_to(ROOT / "nbs") for path in (ROOT / "nbs").rglob("*.ipynb"))
    expected = {path.with_suffix(".html").as_posix() for path in notebooks if ".ipynb_checkpoints" not in path.parts}
    assert found.keys() == expected, "run `make docs`"
    assert found["theory/laws.html"].formulas and found["index.html"].figures
    assert {name.lower() for name in br.__all__} <= set(found["reference.html"].ids)


def test_the_replication_report_is_also_a_pdf_of_8_to_12_pages(site):
    pages = re.findall(rb"/Type\s*/Page\b", (site / "papers/report.pdf").read_bytes())
    assert 8 <= len(pages) <= 12
    assert "?@" not in (site / "papers/report.html").read_text(encoding="utf-8"), "a reference has no target"


def test_report(browser, benford, tmp_path):
    out = shutil.copytree(ROOT / "tests/samples/out-format-1", tmp_path / "out")
    benford("report", out)
    (out / "favicon.ico").touch()  # which a browser asks any server for
    found, faults = survey(browser, out)
    assert not faults, "\n".join(faults)
    assert found["report.html"].figures


def test_survey_notices_each_fault(browser, tmp_path):
    (tmp_path / "index.html").write_text(
        '<!doctype html><main><a href="gone.html">a</a><a href="#gone">b</a><img src="gone.png">$\\alpha$ [c](d.ipynb)'
        '<p style="width: 900px">wide</p><script>undefinedName</script>'
        '<p style="width: 1em">[-1.0, +2.0]</p><table style="width: 900px"><tr><td>wide</td></tr></table></main>'
    )
    faults = "\n".join(survey(browser, tmp_path)[1])
    kinds = [
        "link gone.html",
        "index.html#gone",
        "missing image",
        "alternative",
        "LaTeX",
        "markup",
        "sideways",
        "script:",
        "two lines",
        "clipped table",
    ]
    assert not [kind for kind in [*kinds, "console:"] if kind not in faults]


def hits(tab, query):
    "The links that a search offers, once the panel is that of this `query`."
    box = tab.page.locator("#quarto-search input").first
    box.fill("no-such-word")
    tab.page.locator(".quarto-search-no-results").wait_for()
    box.fill(query)
    links = tab.page.locator(".aa-Panel a[href*='.html']")
    links.first.wait_for(timeout=20_000)
    return [
        re.sub(r"\?[^#]*", "", link.removeprefix(tab.home)) for link in links.evaluate_all("a => a.map((x) => x.href)")
    ]


def test_a_public_name_is_the_first_hit_of_its_search(browser, site):
    with visiting(browser, site, DESKTOP) as tab:
        tab.page.goto(tab.home + "guides/torch.html")
        for name in [*br.__all__, "br.compare"]:
            assert hits(tab, name)[0] == f"reference.html#{name.removeprefix('br.').lower()}"
        assert not tab.faults


@pytest.mark.parametrize(
    "query, page",
    [
        ("sbatch sigterm", "guides/cluster"),
        ("encoding excel", "datasets/own/table"),
        ("decay precision", "guides/torch"),
    ],
)
def test_two_words_need_not_stand_together(browser, site, query, page):
    assert query not in (site / "search.json").read_text(encoding="utf-8").lower()
    with visiting(browser, site, DESKTOP) as tab:
        tab.page.goto(tab.home + "index.html")
        assert any(link.startswith(page) for link in hits(tab, query)) and not tab.faults


def test_search_finds_patchmix(browser, site):
    with visiting(browser, site, DESKTOP) as tab:
        tab.page.goto(tab.home + "index.html")
        # In one go: typed by letter, the results of a shorter query get replaced under the click.
        tab.page.locator("#quarto-search input").first.fill("PatchMix")
        tab.page.locator('.aa-Panel a[href*="patchmix.html"]').first.click()
        tab.page.wait_for_url("**/patchmix.html*")
        assert "PatchMix" in tab.page.inner_text("h1.title >> visible=true")
        assert not tab.faults


def test_published_tables_keep_their_bold_type(browser, site):
    with visiting(browser, site, DESKTOP) as tab:
        tab.page.goto(tab.home + "papers/cifar.html")
        cells = tab.page.locator("table", has_text="Published").first.locator("td")
        assert set(cells.evaluate_all("cells => cells.map((cell) => getComputedStyle(cell).fontWeight)")) == {
            "400",
            "700",
        }


def test_sliders_change_the_figure_and_agree_with_the_package(browser, site):
    import torch
    from scipy.stats import entropy, halfnorm

    sizes, drawings = halfnorm.ppf((np.arange(2000) + 0.5) / 2000), []
    with visiting(browser, site, DESKTOP) as tab:
        tab.page.goto(tab.home + "regularizers/playground.html")

        def part(name):
            return tab.page.locator(f"#playground [data-part={name}]")

        for scale, spread in [(-1.5, 1), (-1.2, 1), (-1.2, 0.05), (-0.03, 0.3), (-3, 4)]:
            part("scale").fill(str(scale))
            part("spread").fill(str(spread))
            weights = torch.tensor(10.0**scale * sizes**spread)
            counts = np.bincount(br.leading_digits(weights), minlength=10)[1:]
            loss = br.benford_loss(weights, method="exact").item()
            assert float(part("loss").inner_text()) == pytest.approx(loss, rel=1e-3)
            assert float(part("kl").inner_text()) == pytest.approx(entropy(counts, br.benford_pmf()), rel=1e-3)
            drawings += [part(name).inner_html() for name in ("mantissas", "digits", "quantiles")]
        assert len(set(drawings)) == len(drawings) and not tab.faults
