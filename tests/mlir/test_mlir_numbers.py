"""What the generated programs leave out, against the interpreter: maths, every conversion, atomics
and run-time tests of overlap.
"""

from collections import Counter
from itertools import product
from math import inf, isclose, isnan, nan
from random import Random

from choreo.tools.options import Options
from differential.compare import reference, variant_of
from differential.programs import Call, Memory, Program, Span
from interpreter.test_maths import _FORMULAS, _VALUES

from choreo_dialect.arithmetic import convert
from choreo_dialect.types import SCALARS

from .generated import run_together

TYPES = [name for name in SCALARS if name != "bool" and not name.startswith("f8")]


def both(programs, *, optimize=False):
    """For each program, the interpreter's reference and what LLVM's code did."""
    cases = []
    for source, calls in programs:
        expected = reference(Program(source, calls, None), Counter())
        assert expected.calls == calls
        variant = variant_of(expected.checked, Options(target="mlir"))
        variant.lower()
        cases.append((expected, variant.module))
    return zip((expected for expected, _ in cases), run_together(cases, optimize), strict=True)


def assert_agree(programs, **options):
    for expected, actual in both(programs, **options):
        assert not expected.mismatch(actual), expected.program.source


def on(*memories, kind="main", numbers=()):
    spans = [Span(n, 0, (len(memory.values),)) for n, memory in enumerate(memories)]
    return Call(kind, list(memories), [*spans, *numbers])


def test_maths_keeps_its_accuracy():
    values = [*_VALUES, 2.0**-30, -(2.0**-20), -12.5, -37.25, 0.5, 1.5, 80.0]
    size = len(_FORMULAS) * len(values)
    loops = "\n".join(
        f"foreach i in [N] {{ v = x.at(i); y.at({row} * N + i) = {formula}; }}"
        for row, formula in enumerate(_FORMULAS)
    )
    programs = [
        (
            f"__co__ void kernel({type} [N] x, {type} [M] y) {{ {loops} }}",
            [on(Memory(type, values), Memory(type, [0.0] * size))],
        )
        for type in ("f32", "f64")
    ]
    for (expected, (actual,)), tolerance in zip(both(programs), (1e-5, 1e-13), strict=True):
        pairs = enumerate(zip(expected.effects[0].memories[1], actual.memories[1], strict=True))
        wrong = [
            (_FORMULAS[n // len(values)], values[n % len(values)], a, b)
            for n, (a, b) in pairs
            if not (isclose(a, b, rel_tol=tolerance) or (isnan(a) and isnan(b)))
        ]
        assert not wrong


def awkward_numbers(type):
    """The limits of each type, and what rounds wrongly if it is rounded twice."""
    ties = [(1 << n) + (1 << n - 8) + near for n in (9, 30, 62, 63) for near in (-1, 0, 1)]
    limits = [(1 << n) - less for n in (7, 8, 15, 16, 31, 32, 63, 64) for less in (0, 1)]
    numbers = [0, 1, 2049, 2051, 65519, 65520, *ties, *limits]
    if SCALARS[type].is_float:
        fractions = [0.75, 127.5, 128.5, 2.0**31 + 0.5, 1e-7, 1e-40, 3.4e38, 1e300, inf, nan]
        numbers += [*fractions, *(1 + 2.0**-n + 2.0**-40 for n in (8, 11))]
        numbers = list(map(float, numbers))
    return [convert(sign * number, SCALARS[type]) for number in numbers for sign in (1, -1)]


def test_every_conversion():
    programs = []
    for source in TYPES:
        numbers, lines, outputs = awkward_numbers(source), [], []
        memories = [Memory(source, numbers)]
        for target in TYPES:
            defined = [n for n in numbers if convert(n, SCALARS[target]) is not None]
            memories += [Memory(source, defined), Memory(target, [0] * len(defined))]
            outputs += [f"{source} [N{target}] to_{target}", f"{target} [N{target}] as_{target}"]
            lines.append(f"foreach i in [N{target}] as_{target}.at(i) = to_{target}.at(i);")
        lines.append("foreach i in [N] println(x.at(i) ? 1 : 0, __isfinite(x.at(i)));")
        text = f"__co__ void kernel({source} [N] x, {', '.join(outputs)}) {{ {' '.join(lines)} }}"
        programs.append((text, [on(*memories)]))
    assert_agree(programs)


def test_every_atomic_on_every_type():
    programs = []
    for type in TYPES:
        bitwise = [] if SCALARS[type].is_float else ["and", "or", "xor"]
        updates = [f"{kind}(x.at(#), v.at(p))" for kind in ("add", "sub", "min", "max", *bitwise)]
        lines = [
            f"parallel p by 4 __atomic_{u.replace('#', str(n))};" for n, u in enumerate(updates)
        ]
        lines += [
            "v.at(0) = __atomic_exch(x.at(7), v.at(1));",
            "v.at(1) = __atomic_cas(x.at(8), 13, 5) + __atomic_cas(x.at(9), 12, 5);",
        ]
        text = f"__co__ void kernel({type} [10] x, {type} [4] v) {{ {' '.join(lines)} }}"
        values = [convert(number, SCALARS[type]) for number in (29, -3, 15, 45)]
        programs.append((text, [on(Memory(type, [13] * 10), Memory(type, values))]))
    assert_agree(programs)


def test_overlap_is_exact():
    shape, numbers = "int m, int n", "int a, int b, int c, int d, int from"
    source = f"""__co__ void kernel(s32 [200] x, s32 [200] y, {shape}, {numbers}) {{
      dma.copy x => y;
      dma.copy y.span_as(1, 200).view(m, n : a, b).from(0, 0)
            => y.view(200 - from).from(from).span_as(1, 200 - from).view(m, n : c, d).from(0, 0);
    }}"""
    random, memories = Random(0), [Memory("s32", list(range(200))), Memory("s32", [0] * 200)]
    calls = [on(*memories, numbers=[1, 1, 1, 1, 1, 1, 5])]
    for (m, n), _ in product(product(range(1, 5), repeat=2), range(10)):
        strides = [random.randrange(13) for _ in range(4)]
        calls.append(on(*memories, kind="extreme", numbers=[m, n, *strides, random.randrange(20)]))
    ((expected, actual),) = both([(source, calls)], optimize=True)
    assert not expected.mismatch(actual)
    verdicts = Counter(effects.failure for effects in actual)
    assert verdicts.keys() == {None, "dma-overlap"} and min(verdicts.values()) > 30
