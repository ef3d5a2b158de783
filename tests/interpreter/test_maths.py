"""The interpreter and the generated C++ agree on the maths functions, special values included."""

from collections import Counter
from math import inf, isclose, isnan, nan

from choreo.lowering.cpu.printer import print_cpp
from choreo.tools.toolchain import Build
from differential.compare import O2, passes_for, reference, variant_of
from differential.native import Translation, run_all
from differential.programs import Call, Memory, Program, Span

_UNARY = """exp exp2f expm1 log log1p sqrt rsqrt frcp_rn sin cos tan asin acos atan sinh cosh tanh
ceil floor round isfinite sigmoid softplus gelu fabs log2 erf"""
_FORMULAS = [
    *(f"__{name}(v)" for name in _UNARY.split()),
    *("__pow(v, 3)", "__pow(v, 0.5f)", "__pow(-2, v)", "__atan2(v, -1)", "__fmaf(v, 2, 1)"),
]
_VALUES = [0.0, -0.0, 0.25, -0.5, 1.0, -1.0, 2.5, -3.0, 9.75, -5.5, 800.0, -800.0, inf, -inf, nan]


def test_every_function_on_ordinary_and_special_values() -> None:
    rows, columns = len(_FORMULAS), len(_VALUES)
    loops = "\n".join(
        f"foreach i in [{columns}] {{ v = x.at(i); y.at({row}, i) = {formula}; }}"
        for row, formula in enumerate(_FORMULAS)
    )
    translations, references = [], []
    for type in ("f32", "f64"):
        source = (
            f"__co__ void kernel({type} [{columns}] x, {type} [{rows}, {columns}] y) {{ {loops} }}"
        )
        memories = [Memory(type, _VALUES), Memory(type, [0.0] * (rows * columns))]
        call = Call("main", memories, [Span(0, 0, (columns,)), Span(1, 0, (rows, columns))])
        references.append(reference(Program(source, [call], None), Counter()))
        variant = variant_of(references[-1].checked, O2)
        variant.run(passes_for(O2))
        translations.append(Translation(print_cpp(variant.module), [call], None))

    ran = run_all(translations, Build("maths", optimize=False))
    wrong = []
    for expected, (actual,), tolerance in zip(references, ran, (1e-5, 1e-13), strict=True):
        pairs = zip(expected.effects[0].memories[1], actual.memories[1], strict=True)
        for n, (a, b) in enumerate(pairs):
            if not (isclose(a, b, rel_tol=tolerance) or (isnan(a) and isnan(b))):
                wrong.append((_FORMULAS[n // columns], _VALUES[n % columns], a, b))
    assert not wrong
