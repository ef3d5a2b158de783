"""The page of `choreo explain --html`, in headless Chromium. `CHROMIUM` may name the browser."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from explain.explaining import explain, observe_generated
from playwright.sync_api import Browser, Locator, Page, sync_playwright

BROWSERS = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

Show = Callable[..., Page]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def show(browser: Browser, tmp_path: Path) -> Iterator[Show]:
    """Opens what `explain` makes. A script error, or a request for anything else, is a failure."""
    page = browser.new_page(viewport={"width": 1300, "height": 900}, offline=True)
    path, problems = tmp_path / "page.html", []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def open_page(*arguments: str, **options: object) -> Page:
        path.write_text(explain(*arguments, **options).page, errors="replace")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not problems


def figure(page: Page, name: str) -> Locator:
    return page.locator("figure").filter(has=page.locator("h3", has_text=re.compile(f"^{name}")))


def caption(page: Page, name: str) -> str:
    return figure(page, name).locator("figcaption").inner_text()


def position(picture: Locator, row: int, column: int) -> dict[str, float]:
    """Of the middle of an element, on the canvas."""
    return picture.evaluate(
        """(node, at) => {
          const { plot } = tiling.pictures.find((picture) => picture.node === node);
          const [y, x] = at.map((i, axis) => (plot.pixel(axis, i) + plot.pixel(axis, i + 1)) / 2);
          return { x, y };
        }""",
        [row, column],
    )


def colour(picture: Locator, row: int, column: int) -> tuple[int, ...]:
    script = "(canvas, { x, y }) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
    return tuple(picture.locator("canvas.tiles").evaluate(script, position(picture, row, column)))


def test_overlaps_and_unvisited_elements_are_counted(show: Show) -> None:
    visits = np.zeros((100, 150), int)
    for p, t in product(range(96 // 16), range(146 // 16)):
        visits[16 * p : 16 * p + 20, 16 * t : 16 * t + 20] += 1
    page = show("halo.co", "H=100,W=150")
    overlap, unvisited = np.sum(visits > 1), np.sum(visits == 0)
    expected = f"54 tiles. {overlap:,} elements in overlaps. {unvisited} elements unvisited."
    assert expected in caption(page, "image")
    assert f"54 tiles. {96 * 2} elements unvisited." in caption(page, "out")
    picture = figure(page, "image")
    for at in ((8, 8), (17, 8), (17, 17), (50, 149)):
        picture.locator("canvas.tiles").hover(position=position(picture, *at))
        assert f"is in {visits[at]} tile" in page.locator("#tooltip").inner_text()


def test_tiles_have_the_colour_of_their_thread(show: Show) -> None:
    picture = figure(show("matmul.co", "M=128,K=64,N=192"), "c")
    colours = {at: colour(picture, 32 * at[0] + 5, 32 * at[1] + 5) for at in np.ndindex(4, 3)}
    # The block at the sliders is drawn stronger.
    owners = {(r, c): (r % 2, c % 2, r < 2 and c < 2) for r, c in colours}
    for a, b in product(colours, repeat=2):
        assert (colours[a] == colours[b]) == (owners[a] == owners[b]), (a, b)


def test_sliders_clicks_and_sizes(show: Show) -> None:
    page = show("matmul.co")
    for name, size in {"M": 128, "K": 96, "N": 320}.items():
        page.get_by_label(name, exact=True).fill(str(size))
    assert f"{2 * 5 * 3 * (16 + 8)} KiB read" in page.locator(".summary").inner_text()
    sliders = page.locator("input[type=range]")
    ranges = sliders.evaluate_all("(all) => all.map((s) => [s.name, +s.max + 1])")
    assert dict(ranges) == {"m": 2, "n": 5, "i": 2, "j": 2, "k": 3}
    for name, chosen in {"m": 1, "n": 4, "i": 1, "k": 2}.items():
        page.locator(f"input[name={name}]").fill(str(chosen))
    assert "a[96:128, 64:96]" in caption(page, "a")
    assert "b[64:96, 256:320]" in caption(page, "b")
    assert "12 tiles, each read 10 times. No overlaps, no gaps." in caption(page, "a")
    picture = figure(page, "c")
    picture.locator("canvas.tiles").click(position=position(picture, 40, 170))
    assert sliders.evaluate_all("(all) => all.map((s) => +s.value)") == [0, 2, 1, 1, 2]
    assert "c[32:64, 160:192]" in caption(page, "c")


def test_irregular_tilings(show: Show) -> None:
    page = show("tilings.co", "L=4500")
    for function, name, expected in (
        ("ragged", "v", "5 tiles. No overlaps, no gaps."),
        ("cube", "y", "In [:, 0, :]: 24 tiles. No overlaps, no gaps."),
        ("cube", "y", f"In all: 72 tiles. {6 * 4 * 100:,} elements unvisited."),
        ("gather", "table", "Not drawn, because the data decides where: line 21."),
        ("reshaped", "y", "8 tiles. 32 elements unvisited."),
        ("triangle", "y", f"36 tiles. {28 * 64:,} elements unvisited."),
        ("stepping", "x", f"10 tiles. {1000 - 640} elements unvisited."),
    ):
        page.get_by_role("button", name=function).click()
        assert expected in caption(page, name)
    page.get_by_role("button", name="cube").click()
    figure(page, "y").get_by_label("rows").select_option("1")
    assert f"In [0, :, :]: 12 tiles. {4 * 100} elements unvisited." in caption(page, "y")


def test_atomics_and_calls_are_drawn(show: Show) -> None:
    page = show("""void use(const float*);
    __co__ void f(s32 [10] bins, f32 [4, 6] x) {
      parallel p by 4 { __atomic_add(bins.at(2 * p), 1); call use(x.chunkat(p, _)); }
    }""")
    assert "4 tiles. 6 elements unvisited." in caption(page, "bins")
    assert "4 tiles. No overlaps, no gaps." in caption(page, "x")


def test_a_huge_tensor_is_drawn_through_a_window(show: Show) -> None:
    height, width = 2_000_000_004, 1_000_010
    assert len(explain("halo.co", f"H={height},W={width}").page) < 100_000
    page = show("halo.co", f"H={height},W={width}")
    assert "Zoomed to out[0:128, 0:192]" in caption(page, "out")
    assert f"at least {(height - 4) * 6:,} elements unvisited" in caption(page, "out")
    page.get_by_role("spinbutton", name="p").fill("124999999")
    page.get_by_role("spinbutton", name="t").fill("62499")
    assert "out[1999999984:2000000000, 999984:1000000]" in caption(page, "out")
    assert f"In this window: 96 tiles. {128 * 6} elements unvisited." in caption(page, "out")
    figure(page, "out").locator("canvas.overview").click(position={"x": 2, "y": 2})
    assert "Zoomed to out[0:128, 0:192]" in caption(page, "out")


def test_lifetimes_and_copies_in_flight(show: Show) -> None:
    page = show("""__co__ void f(f32 [8, 4] x, f32 [8, 4] y) {
      now = dma.copy.async x.chunk(8, 1).at(0, 0) => local;
      next = dma.any;
      foreach t in [7] {
        next = dma.copy.async x.chunk(8, 1).at(t + 1, 0) => local;
        wait now;
        shared f32 [1, 4] staged;
        dma.copy now.data => staged;
        dma.copy staged => y.chunk(8, 1).at(t, 0);
        swap(now, next);
      }
      wait now;
    }""")
    lanes = page.locator(".timeline").evaluate(
        """(table) => [...table.tHead.rows[0].cells].map((heading, k) => [
          heading.innerText.split("\\n").slice(0, 2).join(" "),
          [".bar", ".issue", ".wait"].map((mark) => [...table.tBodies[0].rows].flatMap(
            (row, line) => (row.cells[k].querySelector(mark) ? [line + 1] : [])))])"""
    )
    found = dict(lanes)
    assert found["staged shared"] == [[8, 9], [], []]
    bar, issues, waits = found["next in flight"]
    assert ({5, 8, 10, 12} <= set(bar), issues, waits) == (True, [5], [6, 12])
    bar, issues, waits = found["now in flight"]
    assert ({2, 5} <= set(bar), 8 in bar, issues, waits[0]) == (True, False, [2], 6)


def test_source_text_stays_text(show: Show) -> None:
    markup = "</script><script>document.title = 1</script><!-- <img src=x> {{script}} &amp; \\"
    source = f"""__co__ void f(f32 [4] x) {{
      dma.copy x => local; /* {markup} */ /* 数据 \udcff\u2028 */
      assert(x.at(0) > 0, "<b>bold</b>");
    }}"""
    name = "</title><h2>{{data}}'&\".co"
    page = show(source, name=name)
    assert page.title() == f"{name} - choreo explain" and page.locator("h1").inner_text() == name
    assert f"/* {markup} */ /* 数据 \ufffd? */" in page.locator(".timeline").inner_text()
    assert "<b>bold</b>" in page.locator(".facts", has_text="assertion").inner_text()
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_files_with_nothing_to_draw(show: Show) -> None:
    assert "No Choreo function" in show("int main() {}").locator("main").inner_text()
    assert "0 DMAs" in show("__co__ int f() { return 1; }").locator("main").inner_text()


DRAWN = """() => tiling.pictures.filter((picture) => picture.accesses.length).map((picture) => {
  const elements = new Set();
  for (const access of picture.accesses) {
    const shape = access.shape.map((extent) => extent(scopeOf(tiling.sizes))[0]);
    const add = (box, axis, start) => {
      if (axis === box.length) return elements.add(start);
      for (let i = box[axis][0]; i < box[axis][1]; ++i) add(box, axis + 1, start * shape[axis] + i);
    };
    const whole = shape.map((extent) => [0, extent]);
    access.search(tiling.sizes, new Map(), whole, { left: 1e6 }, (box) => add(box, 0, 0));
  }
  return [picture.name, picture.writes, [...elements]];
})"""


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 300), marks=pytest.mark.slow)])
def test_generated_programs_touch_what_is_drawn(show: Show, seeds: range) -> None:
    counts = Counter[str]()
    for seen in observe_generated(seeds):
        # The copy of a result is not drawn, and a callee need not touch all that it is given.
        if re.search(r"\b(return|call) ", seen.source.partition("__co__")[2]):
            continue
        page = show(seen.source, *seen.shapes)
        drawn: dict[tuple[str, bool], set[int]] = {}
        for name, writes, elements in page.evaluate(DRAWN):
            drawn.setdefault((name, writes), set()).update(elements)
        figures = page.locator("figure").all_text_contents()
        for (name, writes), touched in seen.touched.items():
            if any(text.startswith(f"{name}global") and "data decides" in text for text in figures):
                counts["undecided"] += 1
            else:
                assert drawn.get((name, writes), set()) == touched, f"{name}\n{seen[:2]}"
                counts["compared"] += bool(touched)
    assert counts["compared"] > max(len(seeds), counts["undecided"]), counts


def test_a_faulty_ring_is_drawn_with_its_schedule(show: Show) -> None:
    programs = Path(__file__).parents[1] / "programs" / "pipelines"
    page = show((programs / "bug_ring_release_order.co").read_text())
    card = page.locator(".ring-card")
    assert card.locator("text.team").all_text_contents()[1:] == ["team g=1", "team g=2"]
    assert card.locator(".badge").count() == card.locator("li").count() == 7
    card.locator(".faulty > .use").first.hover()
    assert page.locator("#tooltip").inner_text() == "line 25\nteam g=1 reads sa[0..63] (n = 0)"
