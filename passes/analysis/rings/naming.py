"""The values of the source, in terms of one agent's clocks and variables."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import lookup
from choreo_dialect.algebra.formula import Formula
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol
from choreo_dialect.levels import Level
from choreo_dialect.traversal import walk

from ..accesses import buffer_name
from ..uniformity import VOLATILE
from .clocks import Pace
from .instructions import Assign
from .slicing import Slice


class Names:
    """A load stands for its variable for as long as it can, and then for a copy of it."""

    def __init__(self, part: Slice, agent: int) -> None:
        self.part, self.flow, self.agent = part, part.flow, agent
        self.uniform: dict[Atom, Poly] = {}
        """What is the same for all the agent's threads."""
        self.own_thread: dict[Atom, Poly] = {}
        """One of its threads, which takes the path of all."""
        self.loops: list[tuple[Operation, Pace]] = []
        self.variables: dict[SSAValue, Symbol] = {}
        self.copies: dict[Atom, Symbol] = {}
        self.held: dict[Symbol, Poly] = {}
        """What variables are known to hold here, in terms of no other variable."""
        self._unknowns: dict[Atom, Poly] = {}
        self.may_diverge = False
        """Whether data may send the agent's threads different ways."""
        self._followed = {v for v in part.variables if part.has_own_copy(v, agent)}

    def poly(self, poly: Poly) -> Poly:
        return poly.substitute(self._for_control(poly.symbols))

    def formula(self, formula: Formula) -> Formula:
        return self.from_the_end(formula.substitute(self._for_control(formula.symbols)))

    def from_the_end(self, formula: Formula) -> Formula:
        for _, pace in self.loops:
            formula = pace.from_the_end(formula)
        return formula

    def _for_control(self, symbols: Iterable[Symbol]) -> dict[Atom, Poly]:
        found: dict[Atom, Poly] = {}
        for symbol in symbols:
            if (known := self.uniform.get(symbol, self.own_thread.get(symbol))) is not None:
                found[symbol] = known
            elif self.is_inner(symbol):
                if symbol not in self._unknowns:
                    self._unknowns[symbol] = self._unknown(symbol)
                found[symbol] = self._unknowns[symbol]
        return found

    def is_inner(self, symbol: Symbol) -> bool:
        """Whether the block's body defines it."""
        structure, block = self.flow.structure, self.part.block
        return structure.position[block] + 1 <= structure.definition(symbol) < structure.end[block]

    def _unknown(self, symbol: Symbol) -> Poly:
        """Data is a table with an element for each iteration. Block code has one for all agents."""
        part, is_inside = self.part, self.flow.structure.is_inside
        table = symbol
        if any(is_inside(symbol, region) for region in part.regions):
            table = symbol.twin()
            varies = part.roles.dependence_of([symbol], part.dependence) & (Level.THREAD | VOLATILE)
            self.may_diverge |= bool(varies) and part.agents[self.agent].bit_count() > 1
        ticks = [pace.clock.done.poly for loop, pace in self.loops if is_inside(symbol, loop)]
        return lookup(table, ticks) if ticks else table.poly

    # Variables

    def _variable(self, variable: SSAValue) -> Symbol:
        if variable not in self.variables:
            self.variables[variable] = Symbol(buffer_name(variable), role=Role.UNKNOWN)
        return self.variables[variable]

    def load(self, op: ops.LoadOp) -> Assign | None:
        loaded = self.flow.poly(op.result).atom if op.view in self._followed else None
        if not isinstance(loaded, Symbol):
            return None
        variable = self._variable(op.view)
        self.uniform[loaded] = self.held.get(variable, variable.poly)
        copy = self.copies[loaded] = Symbol(loaded.name, loaded.interval, Role.UNKNOWN)
        return Assign(copy, variable.poly)

    def store(self, op: ops.StoreOp) -> Assign | None:
        if op.view not in self._followed:
            return None
        variable, value = self._variable(op.view), self.poly(self.flow.poly(op.value))
        increment = value - variable.poly
        if variable in increment.symbols:
            self._outdate(variable)
        else:
            earlier: dict[Atom, Poly] = {variable: variable.poly - increment}
            if increment.constant is None:
                self._outdate(variable)
            self.uniform.update((s, self.uniform[s].substitute(earlier)) for s in self.copies)
        self.held.pop(variable, None)
        if value.symbols.isdisjoint(self.variables.values()):
            self.held[variable] = value
        return Assign(variable, value)

    def value_of(self, variable: SSAValue) -> Poly | None:
        return self.held.get(self._variable(variable))

    def hold(self, variable: SSAValue, value: Poly) -> None:
        self.held[self._variable(variable)] = value

    def stored_in(self, op: Operation) -> list[Symbol]:
        stores = (each for each in walk(op) if isinstance(each, ops.StoreOp))
        variables = dict.fromkeys(store.view for store in stores if store.view in self._followed)
        return list(map(self._variable, variables))

    def outdate(self, op: Operation) -> None:
        """Before or after a branch or a loop, no load stands for a variable that it stores to."""
        for variable in self.stored_in(op) if self._followed else ():
            self._outdate(variable)

    def _outdate(self, variable: Symbol) -> None:
        self.held.pop(variable, None)
        for loaded, copy in self.copies.items():
            if variable in self.uniform[loaded].symbols:
                self.uniform[loaded] = copy.poly
