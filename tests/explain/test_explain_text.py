"""The figures of `choreo explain`, against arithmetic done here and against the interpreter."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from choreo.tools.driver import Compilation
from choreo.tools.errors import ToolError
from choreo.tools.ir_text import print_ir
from explain.explaining import explain, observe_generated

UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}


def sections(text: str) -> dict[str, list[list[str]]]:
    """The rows under each heading of one function, split into their columns."""
    found = {}
    for block in text.split("\n\n")[1:]:
        heading, *rows = block.strip().splitlines()
        found[heading.partition(":")[0]] = [re.split(r" {2,}", row.strip()) for row in rows]
    return found


def dmas(text: str) -> dict[int, dict[str, str]]:
    blocks = re.findall(r"^  DMA at line (\d+).*\n((?:    .*\n)+)", text, re.MULTILINE)
    return {int(line): dict(re.findall(r"(\w+) +(.*)", rows)) for line, rows in blocks}


def value(figure: str, **sizes: int) -> int:
    """Of a count or a number of bytes, as it is printed: a number, or a formula in `sizes`."""
    if match := re.search(r"\((\d+) B\)$", figure):
        return int(match[1])
    if match := re.fullmatch(r"(\d+) (\w*B)", figure):
        return int(match[1]) * UNITS[match[2]]
    return eval(figure.removesuffix(" bytes").replace("/", "//"), sizes)


def figures(dma: dict[str, str]) -> dict[str, str]:
    read, written = re.fullmatch(r"reads (.*) of \w+, writes (.*) of \w+", dma["traffic"]).groups()
    return {"count": dma["count"], "read": read, "written": written}


def moved(dma: dict[str, str], **sizes: int) -> tuple[int, ...]:
    return tuple(value(figure, **sizes) for figure in figures(dma).values())


@pytest.mark.parametrize("fixed", [(), ("K=96",), ("M=128,K=96", "N=320")])
def test_a_matmul_with_any_of_its_sizes_fixed(fixed: tuple[str, ...]) -> None:
    text, sizes = explain("matmul.co", *fixed).text, {"M": 128, "K": 96, "N": 320}
    blocks, steps = 2 * 5, 3
    rows, columns, store = dmas(text).values()
    a, b, c = blocks * 4 * steps * 4096, blocks * steps * 8192, 128 * 320 * 4
    assert moved(rows, **sizes) == (blocks * 4 * steps, a, a)
    assert moved(columns, **sizes) == (blocks * steps, b, b)
    assert moved(store, **sizes) == (blocks * 4, c, c)
    assert rows["runs"].startswith("per thread")
    assert columns["runs"].startswith("collective, once per block")
    stride = 96 if fixed else "K"
    assert rows["from"] == f"global a [32, 32], strides [{stride}, 1], contiguous 128 B"
    assert columns["to"] == "shared columns [32, 64], strides [64, 1], contiguous 8 KiB"
    found = sections(text)
    totals = {
        level: [value(cell.split(" ", 1)[1], **sizes) for cell in cells]
        for level, *cells in found["DMA traffic"]
    }
    assert totals == {"global": [a + b, c], "shared": [0, b], "local": [c, a]}
    assert dict(found["Scratchpad peak"]) == {
        "shared": "8 KiB per block",
        "local": "8 KiB per thread",
    }


def test_irregular_tilings() -> None:
    found = dmas(explain("tilings.co", "L=4500").text)
    assert {line: moved(dma) for line, dma in found.items()} == {
        3: (5, 4 * 4500, 4 * 5000),  # A ragged tile is filled up with zeros.
        5: (20, 20000, 20000),
        6: (18, 18000, 18000),
        14: (120, 24000, 24000),
        15: (6 * 3 * 4, 72 * 200, 72 * 200),
        21: (8, 512, 512),
        27: (8, 256, 256),
        28: (8, 256, 256),
        35: (8 * 9 // 2, 36 * 256, 36 * 256),
        42: (len(range(0, 1000 - 64 + 1, 96)), 2560, 2560),
    }
    assert found[14]["from"].endswith("strides [1000, 100, 1], contiguous 100 B")
    assert found[27]["from"].endswith("strides [6, 1], contiguous 8 B")


def test_huge_tensors_are_summed_in_closed_form() -> None:
    size = 2**31 - 1001
    ragged = dmas(explain("tilings.co", f"L={size}").text)
    assert moved(ragged[3]) == (-(-size // 1000), 4 * size, 4000 * -(-size // 1000))
    assert moved(ragged[6]) == (-(-size // 250), 4 * size, 4 * size)
    rows = dmas(explain("matmul.co", "M=1048576,K=1048576,N=1048576").text)[7]
    assert moved(rows) == (2**45, 2**57, 2**57)


def test_what_the_data_decides_is_not_given_as_exact() -> None:
    source = """__co__ void f(s32 [8] flags, f32 [8, 4] x, f32 [8, 4] y) {
      foreach i in [8] if (flags.at(i) > 0) dma.copy x.chunkat(i, _) => y.chunkat(i, _);
      while (y.at(0, 0) > 0) dma.copy x => y;
    }"""
    found = dmas(explain(source).text)
    assert figures(found[2]) == {
        "count": "at most 8",
        "read": "at most 128 B",
        "written": "at most 128 B",
    }
    assert "trips(line 3)" in found[3]["count"]


def test_every_name_has_its_shape() -> None:
    source = """__co__ void f(f16 [6, N] x, u8 [?] raw, int n) {
      s : x.span / {2, 1};
      t = {n, 3};
      int twice = 2 * N;
      mutable f32 total;
      local f64 [s] pair[2];
      later = dma.any;
      with index = {i, j} in [3, 2] {
        tile = x.chunkat(i, j);
        same = tile;
        later = dma.transp<1, 0>.async same => shared;
        wait later;
      }
    }"""
    names = {row[1]: row[2:] for row in sections(explain(source, "N=10").text)["Names"]}
    assert names == {
        "x": ["parameter", "global f16 [6, 10]", "120 B"],
        "N": ["scalar", "s32 = 10"],
        "raw": ["parameter", "global u8 [raw.span(0)]", "raw.span(0) bytes"],
        "n": ["parameter", "s32"],
        "s": ["shape", "[3, 10]"],
        "t": ["tuple", "{n, 3}"],
        "twice": ["scalar", "s32 = 20"],
        "total": ["variable", "f32"],
        "pair": ["buffer", "local f64 [2, 3, 10]", "480 B"],
        "later": ["future", "shared f16 [5, 2]", "20 B"],
        "index": ["bounded", "below [3, 2]"],
        "i": ["bounded", "below 3"],
        "j": ["bounded", "below 2"],
        "tile": ["view", "global f16 [2, 5]", "20 B"],
        "same": ["view", "global f16 [2, 5]", "20 B"],
    }


def test_elision_is_the_optimisers_own() -> None:
    source = """__co__ auto f(f32 [8, 256] x) {
      f32 [8, 256] y;
      parallel p by 8 {
        row = dma.copy x.chunkat(p, _) => local;
        foreach i in [256] y.at(p, i) = row.data.at(0, i) + 1;
      }
      return y;
    }"""
    text = explain(source, optimize=True).text
    assert "elided" in dmas(text)[4] and moved(dmas(text)[4]) == (8, 8192, 8192)
    assert ["global", "read 0 B", "written 0 B"] in sections(text)[
        "DMA traffic without the elided copies"
    ]
    assert "elided" not in explain(source).text


def test_checks_left_for_run_time() -> None:
    source = """__co__ f32 f(f32 [N] x, s32 [1] index) {
      f32 first = x.at(7);
      return first + x.at(index.at(0));
    }"""

    def checks(*shapes: str, **options: str) -> list[str]:
        rows = sections(explain(source, *shapes, **options).text)["Checks left for run time"]
        return [text for (text,) in rows if text.startswith("line")]

    first, second = checks()
    assert first == "line 2, on entry [out-of-bounds]"
    assert re.fullmatch(r"line 3, .* \[out-of-bounds\]", second)
    assert checks("N=8") == [f"{first}, passes with these sizes", second]
    assert checks("N=7")[0] == f"{first}, fails with these sizes"
    assert checks(runtime_check="entry") == [first]
    assert checks(runtime_check="none") == []


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 700), marks=pytest.mark.slow)])
def test_generated_programs_move_what_the_interpreter_moves(seeds: range) -> None:
    kinds = Counter[str]()
    for seen in observe_generated(seeds):
        for line, dma in dmas(explain(seen.source, *seen.shapes).text).items():
            for what, figure in figures(dma).items():
                actual, where = seen.copies[line][what], f"{seen.source}{seen.sizes}\n{line}: {dma}"
                if re.search("unknown|trips", figure):
                    kinds["unknown"] += 1
                elif figure.startswith("at most "):
                    assert actual <= value(figure.removeprefix("at most ")), where
                    kinds["bound"] += 1
                else:
                    assert actual == value(figure), where
                    kinds["exact"] += 1
    assert kinds["exact"] > 0.8 * kinds.total() > len(seeds), kinds


def test_saved_ir_has_the_same_figures() -> None:
    source = Path(__file__).with_name("matmul.co").read_bytes()
    compilation = Compilation(source, "matmul.co")
    saved = explain(print_ir(compilation.module), name="k.mlir").text
    assert dmas(saved) == dmas(explain("matmul.co").text)
    compilation.to_cpp()
    with pytest.raises(ToolError, match="this IR is lowered"):
        explain(print_ir(compilation.module), name="k.mlir")


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("H", "as in N=4096, not 'H'"),
        ("H=1e3", "not 'H=1e3'"),
        ("H=20,H=21", "gives H two values"),
        ("H=0", "H must be from 1 to 2147483647"),
        ("N=4", "no function has a size of that name; the sizes are H, W"),
    ],
)
def test_bad_shapes(shape: str, message: str) -> None:
    with pytest.raises(ToolError, match=message):
        explain("halo.co", shape)


def test_source_text_cannot_steer_the_terminal() -> None:
    source = "__co__ void f(f32 [4] x) { dma.copy x => local; /* \x1b[2J \udcff */ }"
    assert "/* ?[2J \ufffd */" in explain(source).text


def test_the_command(tmp_path: Path) -> None:
    def run(source: str) -> subprocess.CompletedProcess[str]:
        command = [Path(sys.executable).with_name("choreo"), "explain", "-", "--html", page]
        flags = ["-DT=3", "--shape", "N=12"]
        return subprocess.run([*command, *flags], input=source, capture_output=True, text=True)

    page = tmp_path / "page.html"
    done = run("__co__ void f(f32 [N] x) { foreach t in [T] dma.copy x.chunkat(t) => local; }")
    assert (done.returncode, moved(dmas(done.stdout)[1])) == (0, (3, 48, 48))
    written = page.read_text()
    assert written.startswith("<!doctype html>")
    done = run("__co__ void f(f32 [N] x) { dma.copy.async x => local; }")
    assert (done.returncode, done.stdout) == (1, "") and "[missing-wait]" in done.stderr
    assert page.read_text() == written
