"""The ops with which the CUDA back end maps plain loops onto the threads of a team."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from ..attributes import Number, Word, word
from ..effects import Access, Effect, Kind
from ..levels import Level
from ..types import PointerType, SpannedType, element_type, size_in_bytes, spanned
from .base import ChoreoOp, flag, require, require_same, require_word
from .memory import AddressOp
from .parallel import level_at

VECTOR_BYTES = 16


@irdl_op_definition
class ReduceTeamOp(ChoreoOp):
    """Give each thread of a team the `add`, `min` or `max` of all their copies of a variable.

    A block's warps exchange their results through `partials`, which has an element for each.
    """

    name = "choreo.reduce_team"
    kind = prop_def(Word)
    variable = operand_def(SpannedType)
    partials = opt_operand_def(SpannedType)
    assembly_format = "$kind $variable (`through` $partials^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, kind: str, variable: SSAValue, partials: SSAValue | None) -> None:
        super().__init__(operands=[variable, partials], properties={"kind": word(kind)})

    def verify_(self) -> None:
        require_word(self.kind, ("add", "min", "max"))
        require(not spanned(self.variable).rank, "expected a variable")
        require(
            len(set(map(element_type, self.operands))) == 1,
            "the element types differ",
            *self.operands,
        )
        level = Level.BLOCK if self.partials else Level.GROUP
        require(level_at(self) is level, "a block needs `partials`, and a warp has none")

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.MAY_WRITE, view) for view in self.operands]


@irdl_op_definition
class MoveVectorOp(ChoreoOp):
    """Copy `count` neighbouring elements into a thread's own buffer, or if it `stores` out of one.

    It is one access on each side, which must be aligned to its size.
    """

    name = "choreo.move_vector"
    source = operand_def(PointerType)
    destination = operand_def(PointerType)
    count = prop_def(Number)
    stores = opt_prop_def(UnitAttr)
    assembly_format = "$source `to` $destination `count` $count (`stores` $stores^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def __init__(
        self, source: SSAValue, destination: SSAValue, count: int, *, stores: bool
    ) -> None:
        properties = {"count": Number.of(count), "stores": flag(stores)}
        super().__init__(operands=[source, destination], properties=properties)

    def verify_(self) -> None:
        require(all(isinstance(v.owner, AddressOp) for v in self.operands), "expected addresses")
        require_same(self.source.type, self.destination.type, "the element types differ")
        size = self.count.value * size_in_bytes(element_type(self.source))
        require(size in (2, 4, 8, VECTOR_BYTES), "expected a vector's size")

    def accesses(self) -> Sequence[Access]:
        source, destination = (cast(AddressOp, side.owner).view for side in self.operands)
        return [Access(self, Kind.MAY_READ, source), Access(self, Kind.MAY_WRITE, destination)]


LANE_OPS: tuple[type[ChoreoOp], ...] = (ReduceTeamOp, MoveVectorOp)
