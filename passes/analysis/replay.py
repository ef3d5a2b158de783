"""Confirming a counterexample that the prover could only guess at, by running the function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula, eq, ge
from choreo_dialect.algebra.poly import Atom, Poly, Symbol
from choreo_dialect.algebra.prover import Witness, find_witness
from choreo_dialect.arithmetic import convert
from choreo_dialect.types import element_type, is_integer, is_spanned, scalar

from .paths import Point, newest_first
from .values import ValueFlow

_MOST_ELEMENTS = 1 << 17
_MOST_INSTANCES = 1 << 12
_WORK = 400_000
"""For all the runs of one check of one function, in elements that are made or moved."""
_STEP = 8
_MOST_STEPS = 6000
_LEAST_SIZES = (0, 4, 70)
_FILLINGS: tuple[Callable[[int], int], ...] = (
    lambda _: 1,
    lambda _: -100,
    lambda _: 100,
    lambda _: 0,
    lambda n: n,
    lambda n: n * 37 % 11 - 5,
)


class Replay:
    """Tries a few sizes and a few fillings of the inputs, for a fault with one of `codes`."""

    def __init__(self, flow: ValueFlow, codes: Collection[str]) -> None:
        self.flow, self.codes, self.function = flow, codes, flow.structure.function
        self.work = _WORK

    def confirm(self, guess: Witness, needed: list[Formula], point: Point) -> Witness | None:
        """`guess`, or the arguments of another run that has the fault. `needed` are exact."""
        for number, arguments in enumerate(self._arguments(guess, needed, point)):
            if any(self._has_fault(arguments, filling) for filling in _FILLINGS):
                return arguments if number else guess
        return None

    def _arguments(self, guess: Witness, needed: list[Formula], point: Point) -> Iterator[Witness]:
        symbols = argument_symbols(self.flow)
        checked = [f for f in newest_first(point.assumed) if f.symbols <= set(symbols)]
        same = [eq(s.poly, guess.values[s]) for s in symbols if s in guess.chosen]
        for least in _LEAST_SIZES:
            wanted = [ge(s.poly, least) for s in symbols] if least else same
            if found := find_witness([*needed, *checked, *wanted]):
                yield found
            elif not least:
                yield guess

    def _has_fault(self, arguments: Witness, filling: Callable[[int], int]) -> bool:
        from choreo_dialect.interpreter import Buffer, View, interpret

        flow = self.flow
        sizes: dict[Atom, Poly] = {s: Poly.of(arguments(s.poly)) for s in argument_symbols(flow)}
        if (cost := self._cost(sizes)) is None or self.work < cost[0]:
            return False
        self.work -= cost[0]
        values: list[Any] = []
        for parameter in self.function.block.args:
            if is_spanned(parameter.type):
                shape = [arguments(size) for size in flow.layout(parameter).sizes]
                elements = _numbers(parameter, map(filling, range(prod(shape))))
                values.append(View.dense(Buffer.of(elements), shape))
            elif is_integer(parameter.type):
                values.append(arguments(flow.poly(parameter)))
            else:
                values += _numbers(parameter, iter([filling(1)]))
        calls = (op for op in flow.structure.program if isinstance(op, ops.CallOp))

        def stand_in(*_: object) -> int:
            return filling(1)

        callees = {op.callee.data: stand_in for op in calls}
        steps = min(_MOST_STEPS, _WORK * _STEP // cost[1])
        outcome = interpret(self.function, values, callees, steps)
        self.work -= _WORK // 6 if outcome.fault and outcome.fault.code == "limit" else _WORK // 100
        return any(
            fault and fault.code in self.codes for fault in (outcome.fault, *outcome.warnings)
        )

    def _cost(self, sizes: dict[Atom, Poly]) -> tuple[int, int] | None:
        """The elements of all buffers and those of the largest copy, unless they are too many."""

        def most(poly: Poly) -> float:
            return max(poly.substitute(sizes).interval[1], 1)

        flow, program = self.flow, self.flow.structure.program
        buffers = [a for a in self.function.block.args if is_spanned(a.type)]
        buffers += [op.result for op in program if isinstance(op, ops.AllocOp)]
        elements = sum(most(flow.layout(buffer).count) for buffer in buffers)
        moved = (op.destination for op in program if isinstance(op, ops.DmaOp))
        largest = max((most(flow.layout(view).count) for view in moved), default=1)
        for op in (op for op in program if isinstance(op, ops.ParallelOp)):
            regions = [*(loop.op for loop in flow.points[op].loops), op]
            counts = (c for r in regions if isinstance(r, ops.ParallelOp) for c in r.counts)
            if prod(most(flow.poly(count)) for count in counts) > _MOST_INSTANCES:
                return None
        if max(elements, largest) > _MOST_ELEMENTS:
            return None
        return int(elements), int(largest)


def argument_symbols(flow: ValueFlow) -> list[Symbol]:
    """Those of the extents and of the integer parameters."""
    polys: list[Poly] = []
    for parameter in flow.structure.function.block.args:
        if is_spanned(parameter.type):
            polys += flow.layout(parameter).sizes
        elif is_integer(parameter.type):
            polys.append(flow.poly(parameter))
    return list(dict.fromkeys(symbol for poly in polys for symbol in poly.symbols))


def _numbers(parameter: SSAValue, numbers: Iterator[int]) -> list[float | None]:
    type = scalar(element_type(parameter) if is_spanned(parameter.type) else parameter.type)
    return [convert(number, type) if type else None for number in numbers]
