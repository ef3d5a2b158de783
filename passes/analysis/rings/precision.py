"""How much of each counter and variable the proof keeps. A poor choice only makes it fail."""

from __future__ import annotations

from math import lcm

from choreo_dialect.algebra.atoms import Lookup, Quotient, Remainder
from choreo_dialect.algebra.poly import Atom, Poly

from .instructions import Assign, Branch, OnMemory, OnSlot
from .skeleton import Skeleton
from .valuation import NEAR

_LARGEST_STAGE_COUNTER = 1024
_LONGEST_PERIOD = 840


class Precision:
    """Numbers below `exact_below` are kept. Of larger ones, only the residue modulo `period` is."""

    def __init__(self, skeleton: Skeleton) -> None:
        self.skeleton, self.variables = skeleton, skeleton.variables
        self.exact_below: dict[Atom, int] = dict.fromkeys(self.variables, skeleton.longest_ring + 1)
        self.period: dict[Atom, int] = {}
        assignments: list[Assign] = []
        for instruction in skeleton.instructions():
            if type(instruction) is Branch:
                for poly in instruction.condition.polys():
                    self._need(poly, 1, 1)
            elif type(instruction) is OnSlot:
                self._need(instruction.position, 1, 1)
                if instruction.ordinal is not None:
                    self._need(instruction.ordinal, instruction.event.length, 1)
            elif type(instruction) is OnMemory and not instruction.touch.is_global:
                for atom in instruction.touch.place:
                    self._need(atom.poly, 1, 1)
            elif type(instruction) is Assign:
                assignments.append(instruction)
        for _ in range(3):  # through a copy of a copy
            for each in reversed(assignments):
                if each.value is not None:
                    self._need(each.value, 1, self.period.get(each.symbol, 1))
        for clock in skeleton.clocks:
            related = [clock.done, clock.left, *(clock.length.atoms() if clock.length else ())]
            period = lcm(*(self.period.get(atom, 1) for atom in related))
            self.period[clock.done] = self.period[clock.left] = period
            self._need(clock.left.poly, skeleton.longest_ring + 2, 1)

    def _need(self, poly: Poly, exact_below: int, period: int) -> None:
        for atom in poly.atoms():
            is_counter = atom in self.variables and len(poly.atoms()) == 1
            offset = abs(poly.offset)
            if offset > (_LARGEST_STAGE_COUNTER if is_counter else NEAR):
                offset = 0
            if atom in self.skeleton.sizes or not atom.operands():
                self.exact_below[atom] = max(self.exact_below.get(atom, 1), exact_below + offset)
                if (both := lcm(self.period.get(atom, 1), period)) <= _LONGEST_PERIOD:
                    self.period[atom] = both
            elif isinstance(atom, Quotient | Remainder):
                dividend, divisor = atom.arguments[0], abs(atom.arguments[1].constant or 1)
                if isinstance(atom, Quotient):
                    self._need(dividend, exact_below, period * divisor if period > 1 else 1)
                else:
                    holds_stage = any(each in self.variables for each in dividend.atoms())
                    stages = min(divisor, _LARGEST_STAGE_COUNTER) if holds_stage else 1
                    self._need(dividend, stages, divisor)
            elif not isinstance(atom, Lookup):
                for operand in atom.operands():
                    self._need(operand, exact_below, period)
