"""The ops that only the back end for DMA machines makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)

from ..effects import Access, Effect, Kind
from ..types import INDEX, SCALARS, Spanned, SpannedType, element_type, spanned
from .base import ChoreoOp, flag, require

SCRATCHPADS = ("local", "shared")


@irdl_op_definition
class ScratchpadOp(ChoreoOp):
    """All the bytes of the machine's `local` or `shared` scratchpad, as its type says."""

    name = "choreo.scratchpad"
    result = result_def(SpannedType)
    assembly_format = "attr-dict `:` type($result)"
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    def __init__(self, storage: str, capacity: int) -> None:
        type = SpannedType(Spanned(SCALARS["u8"].type, (capacity,), storage))
        super().__init__(result_types=[type])

    @property
    def capacity(self) -> int:
        return cast(int, spanned(self.result).dims[0])

    def verify_(self) -> None:
        element, dims, storage = spanned(self.result)
        is_row = len(dims) == 1 and isinstance(dims[0], int)
        require(is_row and element == SCALARS["u8"].type, "expected a constant number of bytes")
        require(storage in SCRATCHPADS, "global memory is no scratchpad")


@irdl_op_definition
class ReuseOp(ChoreoOp):
    """From here on, bytes of a scratchpad hold another element type. No access moves across it."""

    name = "choreo.reuse"
    assembly_format = "attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES


@irdl_op_definition
class TransferOp(ChoreoOp):
    """Start the DMA engine on a copy, which ends at the next `choreo.wait_channel` for its channel.

    With `pad`, the destination is larger than the source, which begins so many elements into it,
    and the rest is filled. Until it has a channel, it ends with the `choreo.defer` around it. The
    storage in each side's type is where it lies, unless the transfer says `anywhere`.
    """

    name = "choreo.transfer"
    source = operand_def(SpannedType)
    destination = operand_def(SpannedType)
    before = var_operand_def(INDEX)
    padding = opt_operand_def()
    channel = opt_operand_def(INDEX)
    anywhere = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$source `to` $destination (`pad` `[` $before^ `]` `with` $padding)? (`on` $channel^)?"
        " (`anywhere` $anywhere^)? attr-dict"
    )
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(
        self,
        sides: Sequence[SSAValue],
        before: Sequence[SSAValue],
        padding: SSAValue | None,
        channel: SSAValue | None,
        *,
        anywhere: bool,
    ) -> None:
        operands = [*sides, before, padding, channel]
        super().__init__(operands=operands, properties={"anywhere": flag(anywhere)})

    def verify_(self) -> None:
        source, destination = spanned(self.source), spanned(self.destination)
        require(source.element == destination.element, "the element types differ")
        require(source.rank == destination.rank, "the ranks differ")
        require(len(self.before) == source.rank * bool(self.padding), "`pad` has another rank")
        is_alike = not self.padding or self.padding.type == element_type(self.source)
        require(is_alike, "wrong element type")

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.source), Access(self, Kind.WRITE, self.destination)]


@irdl_op_definition
class WaitChannelOp(ChoreoOp):
    """Wait for all the transfers that have been started on a channel of the DMA engine."""

    name = "choreo.wait_channel"
    channel = operand_def(INDEX)
    assembly_format = "$channel attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, channel: SSAValue) -> None:
        super().__init__(operands=[channel])


ENGINE_OPS: tuple[type[ChoreoOp], ...] = (ScratchpadOp, ReuseOp, TransferOp, WaitChannelOp)
