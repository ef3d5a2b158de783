"""Showing that a fault happens whatever the arguments and the data are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse, islice, product

from choreo_dialect.algebra.formula import FALSE, Formula, all_of, conjuncts
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, by_order, symbols_of
from choreo_dialect.algebra.prover import (
    Witness,
    find_witness,
    proves,
    related,
    surprisingly_proves,
)

from .paths import Counter, Loop, Point, newest_first
from .values import ValueFlow
from .witness import Examples, is_float_symbol

Case = dict[Atom, Poly]
"""Values of counters, which may be in terms of the arguments: `i = N - 1`."""

_MOST_CORNERS = 32


def corners(counters: Sequence[Counter]) -> Iterator[tuple[Case, Formula]]:
    """Each counter at its first or its last value, and when all of them have one."""
    choices = [(c.low,) if c.end is None or c.last == c.low else (c.low, c.last) for c in counters]
    extremes = [tuple(values[end] for values in choices) for end in (0, -1)]
    for values in dict.fromkeys([*extremes, *islice(product(*choices), _MOST_CORNERS)]):
        case: Case = {}
        for counter, value in zip(counters, values, strict=True):
            case[counter.symbol] = value.substitute(case)
        yield case, all_of(c.covers(case[c.symbol]).substitute(case) for c in counters)


def certain_case(flow: ValueFlow, point: Point, fault: Formula) -> Case | None:
    """An iteration in which `fault` holds, and that every run gets to if no check stops it."""
    examples = Examples(flow)
    path = examples.path(point)
    if path is None:
        return None
    pending = list(conjuncts(all_of(examples.pinned([fault, *path]))))
    case: Case = {}
    while pending:
        if pending[0] is FALSE:
            return None
        part = related(pending, pending[0].symbols)
        pending = list(filterfalse(set(part).__contains__, pending))
        found = _solve(flow, point, all_of(part))
        if found is None:
            return None
        case |= found
    return case


def _solve(flow: ValueFlow, point: Point, goal: Formula) -> Case | None:
    symbols = sorted(goal.symbols, key=by_order)
    assumed = flow.facts(Point(assumed=point.assumed), goal.symbols)
    if all(symbol.role in (Role.COUNTER, Role.PINNED) for symbol in symbols):
        witness = find_witness([goal, *(f for f in assumed if f.symbols <= goal.symbols)])
        return witness and {symbol: Poly.of(witness(symbol.poly)) for symbol in symbols}
    if any(symbol.role is Role.PINNED for symbol in symbols):
        return None
    for case, exists in corners([flow.counters[s] for s in symbols if s in flow.counters]):
        here = goal.substitute(case) & exists
        facts = [fact.substitute(case) for fact in assumed]
        if here is FALSE or not surprisingly_proves(facts, here):
            continue
        if _is_reached(flow, point, goal, case) and find_witness(
            [here, *related(facts, here.symbols)]
        ):
            return case
    return None


def _is_reached(flow: ValueFlow, point: Point, goal: Formula, case: Case) -> bool:
    """A check behind a condition cannot show that the condition holds."""
    entered = (loop for loop in point.loops if any(c.symbol in case for c in loop.counters))
    earlier = _assumed_before(point)
    for part in conjuncts(goal & all_of(loop.is_entered for loop in entered)):
        if part in earlier:
            facts = (fact.substitute(case) for fact in flow.facts(earlier[part], part.symbols))
            if not proves(facts, part.substitute(case)):
                return False
    return True


def _assumed_before(point: Point) -> dict[Formula, Point]:
    """For each condition on the way to `point`, the checks that come before it."""
    found: dict[Formula, Point] = {}
    for depth, loop in enumerate(point.loops):
        outside = point.assumed_outside(depth, point.guard_count)
        found.update(dict.fromkeys(conjuncts(loop.range & loop.is_entered), outside))
    for later, guard in enumerate(newest_first(point.guards), 1):
        outside = point.assumed_outside(len(point.loops), point.guard_count - later)
        found.update(dict.fromkeys(conjuncts(guard), outside))
    return found


def shown(poly: Poly) -> object:
    """The number, if it is one."""
    return poly if poly.constant is None else poly.constant


def _when(values: Iterable[tuple[Symbol, object]]) -> str:
    """ " when p = 3, i = 0", or nothing."""
    named = [
        f"{s.name} = {value}"
        for s, value in values
        if re.fullmatch(r"[\w.]+", s.name) and s.name != "element"
    ]
    return f" when {', '.join(named)}" if named else ""


def describe_case(case: Case, about: Sequence[Formula | Poly]) -> str:
    return _when((s, case[s]) for s in sorted(symbols_of(about), key=by_order) if s in case)


def describe_witness(
    witness: Witness, point: Point, twins: Mapping[Atom, Poly] = {}, apart_from: Loop | None = None
) -> str:
    """The arguments that the witness has chosen, and the iteration at `point`."""
    chosen = [a for a in witness.chosen if isinstance(a, Symbol) and a.role is Role.ARGUMENT]
    counters = (c.symbol for loop in point.loops if loop is not apart_from for c in loop.counters)
    values = [(s, s.poly.substitute(twins)) for s in (*sorted(chosen, key=by_order), *counters)]
    integers = ((s, v) for s, v in values if not is_float_symbol(s))
    return _when((s, witness(value)) for s, value in integers if value.atom in witness.chosen)


def instance_name(region: Loop, witness: Witness, twins: Mapping[Atom, Poly]) -> str:
    """`q=3`, or `x=0, y=1` in parentheses."""
    parts = [
        (f"{c.symbol.name}=" if " " not in c.symbol.name else "")
        + str(witness(c.symbol.poly.substitute(twins)))
        for c in region.counters
    ]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"
