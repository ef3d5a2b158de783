"""Pipelined loops of every short length, where the prologue and the epilogue meet."""

from math import prod

import pytest
from choreo.tools.driver import Compilation
from choreo.tools.options import Options

from choreo_dialect.traversal import walk

from .compare import Batch
from .programs import Call, Memory, Program, Span

_SHAPE = (8, 4)
_LOOPS = {
    "plain": """foreach k in [n] {
        a = dma.copy x.subspan(1, 4).at(k, 0) => local;
        foreach e in [4] a.data.at(0, e) += k;
        dma.copy a.data => y.subspan(1, 4).at(k, 0);
    }""",
    "stepped, with an outer tile": """local s32 [4, 1] a;
    with k in [n] foreach k(1::2) {
        f = dma.transp<1, 0>.async x.subspan(1, 4).at(k, 0) => a;
        wait f;
        if (k == 3) continue;
        foreach e in [4] y.at(k, e) = a.at(3 - e, 0);
    }""",
    "in place and padded": """foreach k in [n] {
        a = dma.pad<{0, 1}, {0, 1}, {0, 0}, 9> x.subspan(1, 2).at(k, 1) => local;
        dma.copy a.data => x.subspan(1, 4).at(k, 0);
    }""",
    "collective": """parallel t by 4 {
        foreach k in [n] {
            a = dma.copy x.subspan(1, 4).at(k, 0) => shared;
            y.at(k, t) = a.data.at(0, 3 - t);
        }
    }""",
    "nested": """foreach k in [n] {
        a = dma.copy x.subspan(1, 4).at(k, 0) => shared;
        foreach j in [k % 5] {
            b = dma.copy a.data.subspan(1, 1).at(0, j) => local;
            y.at(k, j) += b.data.at(0, 0);
        }
    }""",
}


def _calls(count: int) -> list[Call]:
    size = prod(_SHAPE)
    memories = [Memory("s32", list(range(start, start + size + 4))) for start in (0, 100)]
    x = Span(0, 0, _SHAPE)
    return [
        Call("resized", memories, [x, Span(1, 0, _SHAPE), count]),
        Call("overlapping", memories, [x, Span(0, 4, _SHAPE), count]),
    ]


def test_loops_of_0_to_8_iterations() -> None:
    batch = Batch()
    variants = [Options(stages=stages, optimize=stages == 3) for stages in (2, 3, 5)]
    sanitized = [options._replace(sanitize=True) for options in variants]
    for name, loop in _LOOPS.items():
        source = f"__co__ void kernel(s32 [8, 4] x, s32 [8, 4] y, int n) {{\n{loop}\n}}\n"
        calls = [call for count in range(9) for call in _calls(count)]
        batch.add(Program(source, calls, None), variants, sanitized, name)
    assert batch.counts["changed by pipeline-dma"] == len(_LOOPS) * 2 * len(variants)
    assert not batch.run()


@pytest.mark.parametrize("depth", [4, 14])
def test_deep_nests_do_not_grow_without_bound(depth: int) -> None:
    level = "foreach k in [2] { a = dma.copy x.chunkat(k) => local; y.at(k) += a.data.at(0);"
    source = f"__co__ void kernel(s32 [2] x, s32 [2] y) {{ {level * depth} {'}' * depth} }}"
    compilation = Compilation(source.encode(), "kernel.co", Options(stages=2, remarks=True))
    compilation.check()
    compilation.run(["pipeline-dma"])
    assert "has 2 buffers" in compilation.report()
    assert ("too long to repeat" in compilation.report()) == (depth > 4)
    assert len(walk(compilation.module)) < 10_000
