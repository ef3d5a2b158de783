"""Which values a counterexample may choose, and finding ones that a real run can have."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Lookup
from choreo_dialect.algebra.formula import Formula, all_of, conjuncts, ge
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, by_order, symbols_of
from choreo_dialect.algebra.prover import Witness, find_witness, impossible, related
from choreo_dialect.effects import accesses
from choreo_dialect.materialize import source_of
from choreo_dialect.traversal import users
from choreo_dialect.types import Scalar, is_float, scalar

from .accesses import is_parameter
from .paths import Point, newest_first
from .replay import Replay
from .values import FLOATS, ValueFlow, nearest_floats

_LONGEST_PATH = 100
_MOST_REPAIRS = 4
_MOST_ROUNDINGS = 32

_DATA_AGREES = Symbol("the tests of data pass", (0, 1), Role.ARGUMENT, origin=())

Renaming = Mapping[Atom, Poly]


def is_data(atom: Atom) -> bool:
    return any(
        symbol.role is Role.EXTERNAL or (symbol.role is Role.ARGUMENT and symbol.origin is None)
        for symbol in atom.symbols
    )


def is_float_symbol(atom: Atom) -> bool:
    value = source_of(atom) if isinstance(atom, Symbol) else None
    return value is not None and is_float(value.type)


def _is_input(atom: Atom) -> bool:
    return isinstance(atom, Lookup) and atom.table.role is Role.ARGUMENT


def _ingredients(polys: Iterable[Poly]) -> Iterator[Atom]:
    """The symbols and the elements of inputs that `polys` are computed from."""
    for atom in (atom for poly in polys for atom in poly.atoms()):
        if _is_input(atom) or not atom.operands():
            yield atom
        else:
            yield from _ingredients(atom.operands()[isinstance(atom, Lookup) :])


def is_choosable(formulas: Iterable[Formula], external: int = 0) -> bool:
    """Whether every choice of values for the symbols can really happen.

    Values from outside could be tied to each other, so at most `external` of them may appear.
    """
    whole = all_of(formulas)
    roles = {symbol.role for symbol in whole.symbols}
    if Role.UNKNOWN in roles or Role.EXTERNAL not in roles:
        return Role.UNKNOWN not in roles
    atoms = {atom for poly in whole.polys() for atom in poly.atoms()}
    data = set(filter(is_data, atoms))
    computed_from = {a for a in _ingredients(atom.poly for atom in data) if isinstance(a, Symbol)}
    return len(data) <= external and computed_from.isdisjoint(symbols_of(atoms - data))


def _is_exact(formula: Formula) -> bool:
    """Whether values that satisfy it on paper do in a run: it has only what the caller decides."""
    return all(
        symbol is not _DATA_AGREES
        and symbol.role is not Role.UNKNOWN
        and (symbol.role is not Role.EXTERNAL or _is_result_of_call(symbol))
        for symbol in formula.symbols
    )


def _is_result_of_call(symbol: Symbol) -> bool:
    op = value.owner if (value := source_of(symbol)) else None
    while isinstance(op, ops.CastOp):
        op = op.input.owner
    return isinstance(op, ops.CallOp)


class Examples:
    """`codes` are the faults that the examples are to show."""

    def __init__(self, flow: ValueFlow, codes: Collection[str] = ("data-race",)) -> None:
        self.flow = flow
        self._replay = Replay(flow, codes)

    def path(self, point: Point, since: Point = Point()) -> list[Formula] | None:  # noqa: B008
        """Conditions under which control certainly gets to `point`, unless a check fails."""
        if point.guard_count > _LONGEST_PATH:
            return None
        loops = point.loops[len(since.loops) :]
        conditions = [formula for loop in loops for formula in (loop.range, loop.reached)]
        return conditions + list(newest_first(point.guards, since.guards))

    def pinned(
        self, formulas: Iterable[Formula], free: Iterable[Symbol] = (), also: Iterable[Symbol] = ()
    ) -> list[Formula]:
        """`formulas`, with the cases that fix the loop-carried variables in them and in `also`."""
        found, seen, known = list(formulas), set(free), self.flow.pins
        pending = symbols_of(found).union(also)
        while pending := pending - seen:
            seen |= pending
            pins = [known[s] for s in sorted(pending, key=by_order) if s in known]
            found, pending = found + pins, symbols_of(pins)
        return found

    def find(
        self,
        formulas: Sequence[Formula],
        point: Point,
        twins: Sequence[tuple[Point, Renaming]] = (),
    ) -> Witness | None:
        """Values that satisfy `formulas` and pass the checks on the way to `point`.

        `twins` are the points of other instances, with their names for the symbols. What rests on
        values that the prover cannot compute must also happen when the function is run.
        """
        witness, parts = self._solve(formulas, point, twins), conjuncts(all_of(formulas))
        exact = list(filter(_is_exact, parts))
        if witness is None:
            return None
        if len(exact) == len(parts) and (real := self._with_real_floats(witness, parts)):
            return real
        return self._replay.confirm(witness, exact, point)

    def _with_real_floats(self, witness: Witness, parts: Sequence[Formula]) -> Witness | None:
        """The prover may choose any double, which a narrower float need not be able to hold."""
        options = {
            atom: nearest_floats(value, info.name)
            for atom, value in witness.values.items()
            if atom.interval == FLOATS and (info := self._type_of(atom))
        }
        for values in islice(product(*options.values()), _MOST_ROUNDINGS):
            chosen = witness.values | dict(zip(options, values, strict=True))
            rounded = Witness(list(chosen.items()))
            if chosen == witness.values:
                return witness
            if all(part.holds(rounded) for part in parts):
                rounded.chosen = witness.chosen
                return rounded
        return None

    def _type_of(self, atom: Atom) -> Scalar | None:
        if isinstance(atom, Lookup):
            type = self.flow.element_types.get(atom.table)
            return scalar(type) if type else None
        value = source_of(atom) if isinstance(atom, Symbol) else None
        return scalar(value.type) if value else None

    def _solve(
        self, formulas: Sequence[Formula], point: Point, twins: Sequence[tuple[Point, Renaming]]
    ) -> Witness | None:
        if (witness := find_witness(formulas)) is None:
            return None
        checked = list(newest_first(point.assumed))
        checked += [f.substitute(names) for at, names in twins for f in newest_first(at.assumed)]
        checked = related((f for f in checked if is_choosable([f])), symbols_of(formulas))
        needed: list[Formula] = []
        for _ in range(_MOST_REPAIRS):
            broken = [formula for formula in checked if not formula.holds(witness)]
            if not broken:
                return witness
            needed += [*broken[:16], *checked[:16]]
            if (witness := find_witness([*formulas, *needed])) is None:
                break
        return None

    # Conditions on data

    def without_tests_of_data(
        self, path: Sequence[Formula], fault: Sequence[Formula], *, inputs_only: bool = False
    ) -> list[Formula]:
        """`path`, less conditions such as `sum > 0`, which `find` tries to meet with some input.

        Those that bear on `fault` stay. With `inputs_only`, so do all but those that give the same
        answer wherever the inputs are the same.
        """
        parts, needed = conjuncts(all_of(path)), symbols_of(fault)
        tests = {
            part
            for part in parts
            if not is_choosable([part]) and self._tests_data(part, inputs_only)
        }
        needed |= symbols_of(part for part in parts if part not in tests)
        free = [
            part
            for part in parts
            if part in tests
            and all(s.role in (Role.COUNTER, Role.ARGUMENT) for s in part.symbols & needed)
        ]
        if not free or impossible([*parts, *fault]):
            return list(parts)
        return [*(part for part in parts if part not in free), ge(_DATA_AGREES.poly, 1)]

    def _tests_data(self, test: Formula, inputs_only: bool) -> bool:
        def is_free(atom: Atom) -> bool:
            if not isinstance(atom, Symbol) or atom.role is Role.ARGUMENT:
                return True
            if inputs_only:
                load = value.owner if (value := source_of(atom)) else None
                return isinstance(load, ops.LoadOp) and self.flow.holds_inputs(load.view)
            if (passing := self.flow.passed_loops.get(atom)) is not None:
                return all(self._tests_data(part, False) for part in conjuncts(passing))
            return self.is_computed_from_data(atom)

        ingredients = set(_ingredients(test.polys()))
        has_data = any(
            not isinstance(a, Symbol) or a.role is not Role.ARGUMENT for a in ingredients
        )
        return (has_data or any(map(is_float_symbol, ingredients))) and all(
            map(is_free, ingredients)
        )

    def is_one_test_of_a_float(self, formulas: Sequence[Formula]) -> bool:
        """Whether all that cannot be chosen is one float, which is computed from data."""
        parts = [p for p in conjuncts(all_of(formulas)) if not is_choosable([p])]
        atoms = {atom for part in parts for poly in part.polys() for atom in poly.atoms()}
        if len(atoms) != 1 or not all(self._tests_data(part, False) for part in parts):
            return False
        return next(iter(atoms)).interval == FLOATS

    def is_computed_from_data(self, symbol: Symbol) -> bool:
        return self.flow.variable_of.get(symbol, symbol.origin) in self._data

    @cached_property
    def _data(self) -> set[object]:
        """The values and buffers that the contents of inputs, or the results of calls, reach."""
        flow = self.flow
        calls = (op for op in flow.structure.program if type(op) is ops.CallOp)
        inputs = filter(is_parameter, flow.accesses)
        pending: list[Operation] = [*calls, *(a.op for r in inputs for a in flow.readers(r))]
        seen, data = set(pending), set[object]()
        for op in pending:
            written = (r for a in accesses(op) if a.writes for r in flow.aliases.roots(a.view))
            for value in (v for v in (*op.results, *written) if v not in data):
                data.add(value)
                is_buffer = value in flow.accesses
                reached = [a.op for a in flow.readers(value)] if is_buffer else users(value)
                pending += [user for user in reached if user not in seen]
                seen.update(reached)
        return data
