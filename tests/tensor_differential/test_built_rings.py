"""`--pipeline` changes no result of a plain loop of products, on any back end."""

import re
from pathlib import Path

import numpy
import pytest
from choreo.tools.driver import Compilation
from choreo.tools.options import Options
from oracle.needs import need

from choreo_dialect.interpreter import Buffer, View, interpret
from choreo_dialect.module import functions

from .compare import Batch, imported, interpreted, run_batch
from .draft import Argument, Draft, Program, converted
from .generator import FIRST_PLAIN, generate

_TEXT = Path(__file__).with_name("awkward_loops.co").read_text()
_AWKWARD = dict(re.findall(r"^__co__ void (\w+)(\(.*?^})", _TEXT, re.M | re.S))
_EVERY_OPTION = {"pipeline": True, "persistent": 1, "band": 3, "multicast": True}


def _awkward(name: str) -> Program:
    """Its expected results are those of the interpreter, without `--pipeline`."""
    draft, buffers = Draft(list(_AWKWARD).index(name)), []
    for argument, shape in (("a", (136, 96)), ("b", (40, 96)), ("table", (8,)), ("c", (136, 40))):
        element, values = "f16", draft.small_numbers(shape, "f16")
        element, values = ("s32", abs(values)) if argument == "table" else (element, values)
        buffers.append(Argument(argument, element, "", *[converted(values, element)] * 2))
    program = Program(draft.seed, f"__co__ void kernel{_AWKWARD[name]}\n", buffers, {}, frozenset())
    results = interpreted(imported(program), program, 0)
    assert not isinstance(results, str), results
    assert (results[-1] != buffers[-1].before).any()
    return program._replace(
        buffers=[b._replace(after=r) for b, r in zip(buffers, results, strict=True)]
    )


def _require_rings(batch: Batch, count: int) -> None:
    assert not batch.problems, "\n".join(map(str, batch.problems))
    assert batch.counts["built ring passes"] == count


@pytest.mark.parametrize(
    "back_ends",
    [
        "interpreter",
        pytest.param("interpreter cpu-O0 cpu-O2 oracle oracle-sm80", marks=pytest.mark.slow),
    ],
)
def test_awkward_loops(back_ends: str) -> None:
    if "oracle" in back_ends:
        need("nvcc")
    batch = Batch(back_ends.split())
    for name in _AWKWARD:
        batch.add(_awkward(name), _EVERY_OPTION)
    batch.run_native()
    _require_rings(batch, len(_AWKWARD))


def test_generated_loops() -> None:
    need("nvcc")
    seeds = [FIRST_PLAIN + n for n in (16, 17, 33)]
    batch = run_batch(seeds, ["interpreter", "cpu-O2", "oracle"])
    _require_rings(batch, len(seeds))
    wanted = ("trips: 0", "trips: 1", "trips: 2", "blocks are persistent", "multicast")
    assert [feature for feature in wanted if not batch.counts[feature]] == []


def test_the_long_run_has_every_form() -> None:
    features = {
        f for seed in range(FIRST_PLAIN, FIRST_PLAIN + 200) for f in generate(seed).features
    }
    loops = (f"loop: {form}" for form in ("whole", "from an argument", "if", "continue"))
    loads = (f"loads by: {who}" for who in ("one group", "one thread", "each group its rows"))
    assert {*loops, *loads, *(f"trips: {n}" for n in range(5))} <= features


def test_a_loop_that_reads_what_it_has_stored_runs_as_written() -> None:
    source = b"""__co__ void powers(f16 [64, 16] x, f16 [48, 16] y, f16 [16, 16] w) {
      parallel by 1 : block parallel by 1 : group foreach k in [3] {
        tile = tma.copy x.subspan(16, 16).at(k, 0) => shared;
        sum = mma.fill.f32 0;
        mma.row.row sum, tile, w;
        mma.store sum, y.subspan(16, 16).at(k, 0);
      }
    }"""
    compilation = Compilation(source, "powers.co", Options(pipeline=True, remarks=True))
    compilation.check()
    compilation.run(["build-rings"])
    assert "unless `x` overlaps `y`" in compilation.report()
    memory = Buffer.of([1.0] * 256 + [0.0] * 768)
    x = View.dense(memory, (64, 16))
    y = View.whole(memory, (48, 16), lambda at: 256 + 16 * at[0] + at[1])
    twice = View.dense(Buffer.of((2 * numpy.eye(16)).ravel().tolist()), (16, 16))
    assert interpret(next(functions(compilation.module)), [x, y, twice]).fault is None
    assert [cell.value for cell in memory.cells[::256]] == [1, 2, 4, 8]
