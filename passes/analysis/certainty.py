"""Showing that a fault happens whatever the arguments and the data are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product

from choreo_dialect.algebra.formula import FALSE, Formula, all_of, conjuncts
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, by_order, symbols_of
from choreo_dialect.algebra.prover import find_witness, proves, related

from .paths import Counter, Point
from .values import ValueFlow

Case = dict[Atom, Poly]
"""Values of counters, which may be in terms of the arguments: `i = N - 1`."""

_MOST_CORNERS = 32


def corners(counters: Sequence[Counter]) -> Iterator[Case]:
    """Each counter at its first or its last value. An inner one may depend on an outer one."""
    choices = ((c.low,) if c.end is None else (c.low, c.last) for c in counters)
    for values in islice(product(*choices), _MOST_CORNERS):
        case: Case = {}
        for counter, value in zip(counters, values, strict=True):
            case[counter.symbol] = value.substitute(case)
        yield case


def certain_case(
    flow: ValueFlow, point: Point, fault: Formula, extra: Sequence[Counter] = ()
) -> Case | None:
    """An iteration that every run gets to and in which `fault` holds, unless a check fails first.

    `extra` has the counters in `fault` that belong to no loop around `point`.
    """
    path = flow.sufficient(point)
    if path is None:
        return None
    counters = [*(counter for loop in point.loops for counter in loop.counters), *extra]
    pending = list(conjuncts(all_of(flow.pinned([fault, *path]))))
    case: Case = {}
    while pending:
        if pending[0] is FALSE:
            return None
        part = related(pending, pending[0].symbols)
        pending = [formula for formula in pending if formula not in part]
        found = _solve(flow, point, all_of(part), counters)
        if found is None:
            return None
        case |= found
    return case


def _solve(
    flow: ValueFlow, point: Point, goal: Formula, counters: Sequence[Counter]
) -> Case | None:
    symbols = sorted(goal.symbols, key=by_order)
    assumed = flow.facts(Point(assumed=point.assumed), goal.symbols)
    if all(symbol.role in (Role.COUNTER, Role.PINNED) for symbol in symbols):
        witness = find_witness([goal, *(f for f in assumed if f.symbols <= goal.symbols)])
        return witness and {symbol: Poly.of(witness(symbol.poly)) for symbol in symbols}
    if any(symbol.role is Role.PINNED for symbol in symbols):
        return None
    for case in corners([counter for counter in counters if counter.symbol in goal.symbols]):
        here = goal.substitute(case)
        facts = [fact.substitute(case) for fact in assumed]
        if (
            here is not FALSE
            and proves(facts, here)
            and find_witness([here, *related(facts, here.symbols)])
        ):
            return case
    return None


def describe(values: dict[Symbol, object]) -> str:
    """ " when p = 3, i = 0", or nothing."""
    named = [f"{symbol.name} = {value}" for symbol, value in values.items() if _has_name(symbol)]
    return f" when {', '.join(named)}" if named else ""


def _has_name(symbol: Symbol) -> bool:
    return " " not in symbol.name and symbol.name != "element" and ".at(" not in symbol.name


def describe_case(case: Case, about: Sequence[Formula | Poly]) -> str:
    symbols = symbols_of(about)
    return describe({s: case[s] for s in sorted(symbols, key=by_order) if s in case})
