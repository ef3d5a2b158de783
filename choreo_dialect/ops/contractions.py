"""Sums of products, as the CPU's optimiser finds them in loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from ..attributes import Integers, Number
from ..effects import Access, Effect, Kind
from ..obligations import Obligation
from ..types import INDEX, SpannedType, element_type, is_float
from .base import ChoreoOp, require

if TYPE_CHECKING:
    from ..symbolic import Symbolic

T = TypeVar("T")

MOST_AXES = 16
MOST_CONDITIONS = 8


class Factors(NamedTuple):
    """One operand of a `choreo.contract`."""

    buffer: SSAValue
    size: SSAValue
    forms: Sequence[SSAValue]
    guards: int


@irdl_op_definition
class ContractOp(ChoreoOp):
    """For each index below the extents, in row-major order, add a product to an element of `sums`.

    The three buffers are dense, and the two operands are followed by their numbers of elements.
    `groups` counts the batch, row and column axes; the rest are the depth. The left operand does
    not vary with columns, nor the right with rows, nor the sums with depth. The sums are distinct,
    lie apart from the operands, and start `from` a value if one is given.

    After `at` come linear forms, each a constant and then a coefficient for each axis. The first is
    the element's offset. The others are conditions, which fail where they are negative. The first
    few, which `guards` counts for each operand, then skip the term; the rest make the element 0.

    The elements are converted to the type that the sums compute in, and integers wrap. With
    `fused`, a product is not rounded. With `unordered`, terms may be added in any order. `cache` is
    the size in bytes that the work is blocked for.
    """

    name = "choreo.contract"
    sums = operand_def(SpannedType)
    sums_form = var_operand_def(INDEX)
    lhs = operand_def(SpannedType)
    lhs_size = operand_def(INDEX)
    lhs_forms = var_operand_def(INDEX)
    rhs = operand_def(SpannedType)
    rhs_size = operand_def(INDEX)
    rhs_forms = var_operand_def(INDEX)
    extents = var_operand_def(INDEX)
    initial = opt_operand_def()
    groups = prop_def(Integers)
    guards = opt_prop_def(Integers)
    fused = opt_prop_def(UnitAttr)
    unordered = opt_prop_def(UnitAttr)
    cache = prop_def(Number)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$sums `at` `[` $sums_form `]` `=` $lhs `[` $lhs_size `]` `at` `[` $lhs_forms `]` `times`"
        " $rhs `[` $rhs_size `]` `at` `[` $rhs_forms `]` `over` `[` $extents `]` `groups` $groups"
        " (`from` $initial^)? (`guards` $guards^)? (`fused` $fused^)?"
        " (`unordered` $unordered^)? `cache` $cache attr-dict"
    )
    EFFECTS: ClassVar[Effect] = Effect.NONE

    @property
    def factors(self) -> tuple[Factors, Factors]:
        left, right = self.guards.data if self.guards else (0, 0)
        return (
            Factors(self.lhs, self.lhs_size, self.lhs_forms, left),
            Factors(self.rhs, self.rhs_size, self.rhs_forms, right),
        )

    def each_form(self, numbers: Sequence[T]) -> list[Sequence[T]]:
        width = len(self.extents) + 1
        return [numbers[start : start + width] for start in range(0, len(numbers), width)]

    def verify_(self) -> None:
        axes, groups, element = len(self.extents), self.groups.data, element_type(self.sums)
        require(axes <= MOST_AXES, "there are too many axes")
        require(len(groups) == 3 and min(groups) >= 0 and sum(groups) <= axes, "bad groups")
        require(len(self.sums_form) == axes + 1, "the sums need one form")
        require(not self.guards or len(self.guards.data) == 2, "expected two counts of guards")
        for _, _, numbers, guards in self.factors:
            forms, rest = divmod(len(numbers), axes + 1)
            require(not rest and 0 <= guards < forms <= MOST_CONDITIONS + 1, "bad forms")
        require(not self.initial or self.initial.type == element, "wrong element type")
        are_integers = not (is_float(element_type(self.lhs)) or is_float(element_type(self.rhs)))
        require(is_float(element) or (are_integers and not self.fused), "the sums must be floats")
        require(isinstance(self.cache.value, int) and self.cache.value > 0, "bad cache")

    def accesses(self) -> Sequence[Access]:
        """Like a callee, it takes flat offsets, and need not touch every element."""
        reads = (Access(self, Kind.MAY_READ, view) for view in (self.lhs, self.rhs))
        return [*reads, Access(self, Kind.MAY_WRITE, self.sums)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return ()
