"""DMA and futures.

A future is a handle, not a value that flows through block arguments: `select` names one by a
run-time index, and a barrier must keep one for each thread, so a future needs an identity.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..algebra.formula import eq, ge
from ..attributes import Integers, Number, Word
from ..effects import Access, Effect, Executor, Kind
from ..obligations import Obligation, fit_an_int, legal_box, listed, whole
from ..provenance import view_name
from ..types import (
    EVENT_SLOT,
    FUTURE,
    INDEX,
    SLOTS,
    PointerType,
    SpannedType,
    element_type,
    size_in_bytes,
    spanned,
)
from .base import AsyncOp, ChoreoOp, PureOp, Shareable, require, require_same, require_word

if TYPE_CHECKING:
    from ..symbolic import Symbolic


GEOMETRY_FIELDS = ("frame", "strides", "origin", "sizes")


@irdl_op_definition
class FutureOp(ChoreoOp):
    """Declare an empty future, which lives until its block ends."""

    name = "choreo.future"
    result = result_def(FUTURE)
    assembly_format = "attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.DECLARES


@irdl_op_definition
class DmaOp(AsyncOp):
    """`dma.copy`, or `dma.transp` or `dma.pad` with that clause. `as` assigns a future.

    With `tma` it is `tma.copy`: one side is global and must be a legal box, and may lie past the
    far edge of its frame. With `zfill` the extents may differ.
    The amounts of `pad` are all the low ones, then the high ones, then the interior ones.
    `in_flight` records the proof that nothing conflicts with an `async` copy before its wait;
    without it, the copy is done when issued. `may_alias` says that the sides could be arguments
    that overlap. With `streaming`, the destination is part of a large buffer that is not read soon.
    `read_only` records the proof that its block writes nothing of the source before it.
    A `patch` rewrites part of what the copy before it has written, so the place of that part has
    no bearing on whether a `shared` buffer is private.
    """

    name = "choreo.dma"
    source = operand_def(SpannedType)
    destination = operand_def(SpannedType)
    amounts = var_operand_def(INDEX)
    padding = opt_operand_def()
    future = opt_operand_def(FUTURE)
    after = var_operand_def(FUTURE)
    permutation = opt_prop_def(Integers)
    asynchronous = opt_prop_def(UnitAttr)
    zfill = opt_prop_def(UnitAttr)
    tma = opt_prop_def(UnitAttr)
    in_flight = opt_prop_def(UnitAttr)
    may_alias = opt_prop_def(UnitAttr)
    streaming = opt_prop_def(UnitAttr)
    read_only = opt_prop_def(UnitAttr)
    patch = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "(`tma` $tma^)? (`async` $asynchronous^)? (`zfill` $zfill^)? $source `to` $destination"
        " (`transp` $permutation^)? (`pad` `[` $amounts^ `]` `with` $padding)?"
        " (`as` $future^)? (`after` $after^)? (`in_flight` $in_flight^)? (`may_alias` $may_alias^)?"
        " (`streaming` $streaming^)? (`read_only` $read_only^)? (`patch` $patch^)? attr-dict"
    )
    EFFECTS: ClassVar[Effect] = Effect.NONE
    EXECUTOR: ClassVar[Executor] = Executor.PARTY
    TAKES_RAGGED_VIEWS: ClassVar[bool] = True

    @property
    def order(self) -> Sequence[int]:
        """For each dimension of the destination, the source's dimension."""
        return self.permutation.data if self.permutation else range(spanned(self.source).rank)

    @property
    def pads(self) -> list[Sequence[SSAValue]]:
        """The low, high and interior amount of each dimension."""
        amounts, rank = self.amounts, spanned(self.source).rank
        return [amounts[axis::rank] for axis in range(rank)] if amounts else []

    @property
    def pad_operands(self) -> list[SSAValue]:
        return [*self.amounts, self.padding] if self.padding else []

    @property
    def is_plain(self) -> bool:
        return not (self.permutation or self.zfill or self.amounts)

    def verify_(self) -> None:
        source, destination = spanned(self.source), spanned(self.destination)
        require_same(source.element, destination.element, "the element types differ")
        require(source.rank == destination.rank, "the ranks differ", *self.operands[:2])
        require(sorted(self.order) == list(range(source.rank)), "not a permutation")
        require(not self.tma or not (self.permutation or self.amounts), "a `tma` only copies")
        require(self.future or not self.asynchronous, "an async copy needs a future")
        require(not self.future or isinstance(self.future.owner, FutureOp), "assigns a select")
        if self.padding or self.amounts:
            require(len(self.amounts) == 3 * source.rank, "expected three amounts a dimension")
            require(
                self.padding and self.padding.type == source.element,
                "wrong element type",
                self.padding,
                self.source,
            )
            require(not self.permutation, "a copy pads or transposes, not both")

    @property
    def awaited(self) -> Sequence[SSAValue]:
        return self.after

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.source), Access(self, Kind.WRITE, self.destination)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from fit_an_int(meaning, self.amounts, "invalid-value")
        for amount in meaning.polys(self.amounts):
            yield Obligation(
                ge(amount, 0), "invalid-value", ["an amount of padding is ", amount, ", below 0"]
            )
        produced, room = meaning.transferred(self), meaning.layout(self.destination).sizes
        how = "padded " if self.amounts else "transposed " if self.permutation else ""
        message = [
            f"the {how}source has the shape ",
            *listed(produced),
            ", but the destination has ",
            *listed(room),
        ]
        for size, available in () if self.zfill else zip(produced, room, strict=True):
            yield Obligation(eq(size, available), "shape-mismatch", message)
        if self.tma:
            box, tile = self.global_and_shared
            yield whole(meaning.layout(tile), view_name(tile), "a `tma` needs all its shared side")
            yield from legal_box(meaning.layout(box), size_in_bytes(element_type(box)))

    @property
    def global_and_shared(self) -> tuple[SSAValue, SSAValue]:
        """The two sides of a `tma`."""
        is_load = spanned(self.source).storage == "global"
        return (self.source, self.destination) if is_load else (self.destination, self.source)

    def may_pass_edge(self, view: SSAValue) -> bool:
        return self.tma is not None and view is self.global_and_shared[0]


class WaitLikeOp(ChoreoOp):
    """Counts as the wait for its first operand, a future."""

    future = operand_def(FUTURE)
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES


@irdl_op_definition
class WaitOp(WaitLikeOp):
    """Complete the copy or the product of a future."""

    name = "choreo.wait"
    assembly_format = "$future attr-dict"


@irdl_op_definition
class RotateOp(ChoreoOp):
    """Move each future's contents to the one before it, cyclically. With two, this is `swap`."""

    name = "choreo.rotate"
    futures = var_operand_def(FUTURE)
    assembly_format = "$futures attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        require(len(set(self.futures)) == len(self.futures) > 1, "expected distinct futures")
        require(all(isinstance(f.owner, FutureOp) for f in self.futures), "rotates a select")


@irdl_op_definition
class FutureDataOp(ChoreoOp):
    """The destination that a future holds now. A future assigned only once needs no such op."""

    name = "choreo.future_data"
    future = operand_def(FUTURE)
    result = result_def(SpannedType)
    assembly_format = "$future attr-dict `:` type($result)"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def verify_(self) -> None:
        require(isinstance(self.future.owner, FutureOp), "expected a future, not a select")


@irdl_op_definition
class GeometryOp(PureOp):
    """One number of the `frame`, `strides`, `origin` or `sizes` of a future's data.

    `filled` is 0 if the future was empty, and 1 if not.
    """

    name = "choreo.geometry"
    field = prop_def(Word)
    data = operand_def(SpannedType)
    position = prop_def(Number)
    result = result_def(INDEX)
    assembly_format = "$field $data `[` $position `]` attr-dict"

    def verify_(self) -> None:
        require_word(self.field, (*GEOMETRY_FIELDS, "filled"))
        require(isinstance(self.data.owner, FutureDataOp), "expected a choreo.future_data")
        require(self.position.value in range(spanned(self.data).rank), "no such dimension")


@irdl_op_definition
class SlotsOp(Shareable):
    """Numbered slots for lowered futures. `per` is as on `choreo.alloc`."""

    name = "choreo.slots"
    count = operand_def(INDEX)
    per = opt_prop_def(Word)
    result = result_def(SLOTS)
    assembly_format = "$count (`per` $per^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    def verify_(self) -> None:
        self.require_level()


@irdl_op_definition
class ReserveOp(ChoreoOp):
    """The storage of a slot, grown to hold `count` elements."""

    name = "choreo.reserve"
    slots = operand_def(SLOTS)
    slot = operand_def(INDEX)
    count = operand_def(INDEX)
    result = result_def(PointerType)
    assembly_format = "$slots `[` $slot `]` `for` $count attr-dict `:` type($result)"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES


@irdl_op_definition
class CompleteOp(ChoreoOp):
    """Finish the copy that is pending in a slot, if there is one.

    With `or`, the copy may instead be bound to the given event slot.
    """

    name = "choreo.complete"
    slots = operand_def(SLOTS)
    slot = operand_def(INDEX)
    event_slot = opt_operand_def(EVENT_SLOT)
    assembly_format = "$slots `[` $slot `]` (`or` $event_slot^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES
