"""The inspector in Chromium."""

import shutil
from io import StringIO

import pytest
from rich.console import Console

from memshelf import Memory
from memshelf.cli.demo.play import play
from memshelf.inspector.page import write_page

pytestmark = pytest.mark.services

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = "</script><!--<b id=made>$data &amp; <img src=x onerror=\"document.title='ran'\">"

# The lowest contrast of any text against the colours behind it, by WCAG's formula.
LOWEST_CONTRAST = """() => {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const paint = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    if (node.parentElement) behind(node.parentElement);
    return paint(getComputedStyle(node).backgroundColor);
  };
  const hasText = (node) => node.checkVisibility() && [...node.childNodes].some((child) => child.data?.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((node) => {
    const [back, front] = [behind(node), paint(getComputedStyle(node).color)];
    return Math.max(back / front, front / back);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *OFFLINE])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    play(folder, Console(file=StringIO()))
    with Memory(None, folder / ".memshelf") as memory:
        yield memory


@pytest.fixture
def show(browser, tmp_path):
    """Opens a memory's page. The test fails if the page logs an error or asks for anything."""
    faults, pages = [], []

    def open_page(memory, width=1200, **options):
        write_page(memory, file := tmp_path / "page.html")
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def test_the_bar_and_its_line_are_to_scale(show, demo):
    page, report = show(demo), demo.report()
    bar, free, line = (page.locator(name).bounding_box() for name in (".segments", ".segments .free", ".line"))
    assert (free["x"] - bar["x"]) / bar["width"] == pytest.approx(report.tokens / report.context_window, abs=0.01)
    assert (line["x"] - bar["x"]) / bar["width"] == pytest.approx(0.8, abs=0.01)


def test_all_four_actions_are_marked_and_lead_to_their_diffs(show, demo):
    page = show(demo)
    assert all(page.locator(f".plot .mark.{kind}").count() for kind in ("split", "rotate", "rethink", "archive"))
    page.get_by_role("link", name="customer", exact=True).click()
    page.get_by_label("Action", exact=True).select_option("split")
    assert "to customer_contact" in page.locator(".removed", has_text="priya@").inner_text()
    page.get_by_label("Find text").fill("no such words")
    assert page.get_by_text("No change matches.").is_visible()


def test_it_works_from_the_keyboard(show, demo):
    page = show(demo)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reached {selector}.")

    tab_to("[role=tab]")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowDown")
    assert "wholesale bakery" in page.get_by_role("tabpanel").inner_text()
    tab_to("[aria-label='Size of customer']")
    page.keyboard.press("ArrowLeft")
    assert page.locator(".plot:focus .readout").is_visible()
    assert "split" in page.locator(".plot:focus .readout").inner_text()
    tab_to("#history .more")
    page.keyboard.press("Enter")
    assert page.locator("#history li").count() == 20


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_stays_readable(show, demo, scheme):
    page = show(demo, color_scheme=scheme)
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"))
    assert (red > 128) == (scheme == "light")
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5


def test_stored_text_stays_text_and_fits_a_narrow_screen(show, open_memory):
    long = "w" * 150
    blocks = {MARKUP: {"description": MARKUP}, long: long, "__proto__": "odd"}
    memory = open_memory({"embedder": "none", "blocks": blocks}, agent=MARKUP)
    memory.blocks[MARKUP].insert(f"{MARKUP}\n{long}", tags=[MARKUP, long], pinned=True)
    memory.archive.insert(MARKUP + long, tags=[MARKUP, long], author=MARKUP)
    memory.conversation(MARKUP + "w" * 100).add({"role": "user", "content": MARKUP})
    page = show(memory, width=320)
    page.get_by_label("What to show").select_option("Blocks alone")
    page.get_by_role("tab").first.click()
    for part in ("top", "window", "blocks", "sizes", "history", "archive"):
        assert MARKUP in page.locator(f"#{part}").inner_text()
    assert page.locator("#made, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_an_empty_memory_says_so(show, open_memory):
    text = show(open_memory()).locator("main").inner_text()
    assert all(words in text for words in ("This block is empty", "Nothing has been written", "Nothing is in the"))
