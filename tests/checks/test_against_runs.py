"""The interpreter runs the small cases with many arguments, before and after the checks.

A run that meets a fault must be stopped by a check instead, and no other run may be.
"""

from math import prod
from random import Random

import pytest
from checks.marks import CASES, checked
from choreo.tools.driver import Compilation

from choreo_dialect import ops
from choreo_dialect.interpreter import UNDEFINED_BEHAVIOUR, Buffer, View, interpret
from choreo_dialect.module import functions
from choreo_dialect.types import element_type, is_float, is_spanned, scalar, spanned

RUNS = 12
EXTENTS = (1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 64)
MOST_ELEMENTS = 600


def number(rng, type):
    if is_float(type):
        return rng.randint(-4, 8) / 2
    low, high = scalar(type).limits
    return min(max(rng.choice((-1, 0, 0, 1, 1, 2, 3, 4, 7, 8, 9, 20)), low), high)


def arguments(function, seed):
    rng, named, values = Random(seed), {}, []
    for parameter in function.block.args:
        if not is_spanned(parameter.type):
            values.append(number(rng, parameter.type))
            continue
        dims = spanned(parameter).dims
        choices = [n for n in EXTENTS if n ** len(dims) <= MOST_ELEMENTS]
        shape = [
            d if isinstance(d, int) else named.setdefault(d, rng.choice(choices)) for d in dims
        ]
        if prod(shape) > MOST_ELEMENTS:
            return None
        elements = [number(rng, element_type(parameter)) for _ in range(prod(shape))]
        values.append(View.dense(Buffer.of(elements).part(0, len(elements)), tuple(shape)))
    return values


def disagreements(source):
    (before,) = functions(Compilation(source.encode(), "case.co").module)
    (after,) = functions(checked(source).module)
    for seed in range(RUNS):
        if arguments(before, seed) is None:
            continue
        plain, guarded = (interpret(f, arguments(f, seed)) for f in (before, after))
        codes = {fault.code for fault in (plain.fault, *plain.warnings) if fault}
        if codes & {UNDEFINED_BEHAVIOUR, "uninitialized-read"}:
            continue
        if bool(plain.fault) != bool(guarded.fault):
            yield f"seed {seed}: {plain.fault} before, but {guarded.fault} after"
        elif guarded.fault and not isinstance(guarded.fault.op, ops.CheckOp):
            yield f"seed {seed}: no check stops {guarded.fault}"


def has_checks(name):
    source = CASES[name]
    is_accepted = not any(word in source for word in ("// error", "// warning", "call "))
    return is_accepted and name.startswith(("bounds", "corners"))


@pytest.mark.parametrize("name", list(filter(has_checks, CASES)))
def test_checks_stop_exactly_the_faulty_runs(name):
    assert list(disagreements(CASES[name])) == []


@pytest.mark.parametrize(
    "name", ["operators-future_declared_outside_the_region", "pipelines-waited_by_the_threads"]
)
def test_futures_of_block_code_make_no_race_among_threads(name):
    assert list(disagreements(CASES[name])) == []
