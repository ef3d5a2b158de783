"""The ops that the CUDA back end makes of teams, events, tensor copies and products."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..attributes import Integers, Number
from ..effects import Access, Effect, Executor, Kind
from ..levels import MOST_THREADS, WARP
from ..obligations import BOX_RANK
from ..tiling import WIDTHS
from ..types import (
    EVENT_SLOT,
    INDEX,
    TENSOR_MAP,
    PointerType,
    SpannedType,
    element_type,
    size_in_bytes,
)
from .base import ChoreoOp, PureOp, flag, region_with, require, require_same
from .events import slot_of
from .memory import tiling_of
from .products import GroupOp, is_whole_fragment
from .regions import Header, RegionOp, write

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


@irdl_op_definition
class PartyOp(RegionOp):
    """Of every `period` hardware threads, `size` from `first` on run the body, as a team."""

    name = "choreo.party"
    SYNTAX: ClassVar[str] = "`period` $period `first` $first `size` $size"
    period = prop_def(Number)
    first = prop_def(Number)
    size = prop_def(Number)
    EFFECTS: ClassVar[Effect] = Effect.NONE
    FIELDS: ClassVar[tuple[str, ...]] = ("period", "first", "size")

    def __init__(self, period: int, threads: range) -> None:
        numbers = map(Number.of, (period, threads.start, len(threads)))
        properties = dict(zip(self.FIELDS, numbers, strict=True))
        super().__init__(properties=properties, regions=[region_with()])

    def print_header(self, printer: Printer) -> None:
        write(printer, *(f" {name} {getattr(self, name).data}" for name in self.FIELDS))

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        return (
            (),
            (),
            {parser.parse_keyword(n): Number.of(parser.parse_integer()) for n in cls.FIELDS},
        )

    def verify_(self) -> None:
        self.require_arguments(())
        require(
            0 <= self.first.value < self.first.value + self.size.value <= self.period.value,
            "bad range",
        )


@irdl_op_definition
class MeetOp(ChoreoOp):
    """A named hardware barrier for so many threads, in whole warps. One warp needs no number.

    With `votes`, all give up there if one has.
    """

    name = "choreo.meet"
    number = operand_def(INDEX)
    threads = prop_def(Number)
    votes = opt_prop_def(UnitAttr)
    assembly_format = "$number `for` $threads (`votes` $votes^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, number: SSAValue, threads: int, *, votes: bool = False) -> None:
        properties = {"threads": Number.of(threads), "votes": flag(votes)}
        super().__init__(operands=[number], properties=properties)

    def verify_(self) -> None:
        require(self.threads.value in range(WARP, MOST_THREADS + 1, WARP), "expected whole warps")


@irdl_op_definition
class ClusterSyncOp(ChoreoOp):
    """A barrier for all threads of a cluster. Its kernel is launched in clusters of `blocks`."""

    name = "choreo.cluster_sync"
    blocks = operand_def(INDEX)
    assembly_format = "$blocks attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, blocks: SSAValue) -> None:
        super().__init__(operands=[blocks])


@irdl_op_definition
class AbortFlagOp(ChoreoOp):
    """From here on, a thread that fails a check raises a flag, at which all waits give up."""

    name = "choreo.abort_flag"
    memory = operand_def(SpannedType)
    assembly_format = "`in` $memory attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, memory: SSAValue) -> None:
        super().__init__(operands=[memory])


@irdl_op_definition
class TensorMapOp(ChoreoOp):
    """On the host, describe to TMA a tensor that begins `offset` into a global buffer.

    Each instruction moves one `box`, to or from a panel of `width` bytes.
    """

    name = "choreo.tensor_map"
    buffer = operand_def(SpannedType | PointerType)
    offset = operand_def(INDEX)
    extents = var_operand_def(INDEX)
    strides = var_operand_def(INDEX)
    box = prop_def(Integers)
    width = prop_def(Number)
    result = result_def(TENSOR_MAP)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = (
        "$buffer `offset` $offset `extents` `[` $extents `]` `strides` `[` $strides `]`"
        " `box` $box `width` $width attr-dict"
    )
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    def __init__(
        self,
        buffer: SSAValue,
        offset: SSAValue,
        extents: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        box: Sequence[int],
        width: int,
    ) -> None:
        super().__init__(
            operands=[buffer, offset, extents, strides],
            result_types=[TENSOR_MAP],
            properties={"box": Integers(tuple(box)), "width": Number.of(width)},
        )

    def accesses(self) -> Sequence[Access]:
        return ()

    def verify_(self) -> None:
        require(
            0 < len(self.extents) == len(self.box.data) <= BOX_RANK, "expected a rank of 1 to 5"
        )
        require(self.width.value in WIDTHS, "there is no such swizzle")


@irdl_op_definition
class TensorCopyOp(ChoreoOp):
    """The first thread of the team starts to move a shared `tile`, of so many `panels`, by TMA.

    `tensor` is the buffer of the map. A load lands `on` a slot of an event, which it also triggers
    if it `arrives`. Without a slot it is a store, complete after `choreo.finish_stores`.
    `read_only` is as on `choreo.dma`. With `sender N`, all blocks of a cluster expect the tile, and
    the one of rank N loads it for them.
    """

    name = "choreo.tensor_copy"
    map = operand_def(TENSOR_MAP)
    tensor = operand_def(SpannedType)
    tile = operand_def(SpannedType)
    origin = var_operand_def(INDEX)
    slot = opt_operand_def(EVENT_SLOT)
    panels = prop_def(Number)
    arrives = opt_prop_def(UnitAttr)
    read_only = opt_prop_def(UnitAttr)
    sender = opt_prop_def(Number)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$map `of` $tensor `at` `[` $origin `]` `tile` $tile `panels` $panels (`on` $slot^)?"
        " (`arrives` $arrives^)? (`read_only` $read_only^)? (`sender` $sender^)? attr-dict"
    )
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES
    EXECUTOR: ClassVar[Executor] = Executor.PARTY

    def __init__(
        self,
        map: TensorMapOp,
        tile: SSAValue,
        origin: Sequence[SSAValue],
        panels: int,
        slot: SSAValue | None = None,
        *,
        arrives: bool = False,
    ) -> None:
        super().__init__(
            operands=[map.result, map.buffer, tile, origin, slot],
            properties={"panels": Number.of(panels), "arrives": flag(arrives)},
        )

    @property
    def bytes(self) -> int:
        assert isinstance(self.map.owner, TensorMapOp)
        elements = prod(self.map.owner.box.data) * int(self.panels.value)
        return elements * size_in_bytes(element_type(self.tile))

    def accesses(self) -> Sequence[Access]:
        if not self.slot:
            return [Access(self, Kind.READ, self.tile), Access(self, Kind.WRITE, self.tensor)]
        signals = slot_of(self.slot).declaration.touch(self, Kind.WRITE)
        return [Access(self, Kind.READ, self.tensor), *signals, Access(self, Kind.WRITE, self.tile)]

    def verify_(self) -> None:
        require(isinstance(self.map.owner, TensorMapOp), "expected a choreo.tensor_map")
        require(self.slot or not self.arrives, "only a load arrives")
        require(self.slot or not self.sender, "only a load has a sender")


@irdl_op_definition
class FinishStoresOp(ChoreoOp):
    """Wait for this thread's tensor stores, or with `reads` only until they have read their tiles.

    The operands are the tile and the tensor of each store that may be in flight.
    """

    name = "choreo.finish_stores"
    sides = var_operand_def(SpannedType)
    reads = opt_prop_def(UnitAttr)
    assembly_format = "`(` $sides `)` (`reads` $reads^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES
    EXECUTOR: ClassVar[Executor] = Executor.PARTY

    def __init__(self, sides: Sequence[SSAValue], *, reads: bool = False) -> None:
        super().__init__(operands=[sides], properties={"reads": flag(reads)})

    def accesses(self) -> Sequence[Access]:
        kinds = (Kind.READ, Kind.WRITE)
        return [Access(self, kinds[n % 2], side) for n, side in enumerate(self.sides)]


@irdl_op_definition
class TakeOperandOp(GroupOp):
    """Fill an operand `a` from a fragment that lies as sums do, from a `column` on."""

    name = "choreo.take_operand"
    source = operand_def(SpannedType)
    column = operand_def(INDEX)
    operand = operand_def(SpannedType)
    assembly_format = "$source `column` $column `to` $operand attr-dict"

    def __init__(self, source: SSAValue, column: SSAValue, operand: SSAValue) -> None:
        super().__init__(operands=[source, column, operand])

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.source), Access(self, Kind.WRITE, self.operand)]

    def verify_(self) -> None:
        require(all(map(is_whole_fragment, (self.source, self.operand))), "expected two fragments")


@irdl_op_definition
class DrainOp(ChoreoOp):
    """Wait for all of a warpgroup's `wgmma` products but the newest few. They use the fragments."""

    name = "choreo.drain"
    fragments = var_operand_def(SpannedType)
    pending = prop_def(Number)
    assembly_format = "`(` $fragments `)` `but` $pending attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, fragments: Sequence[SSAValue], pending: int = 0) -> None:
        super().__init__(operands=[fragments], properties={"pending": Number.of(pending)})


@irdl_op_definition
class ProxyFenceOp(ChoreoOp):
    """Order this thread's accesses to shared memory, or to `all`, before those of TMA and wgmma."""

    name = "choreo.proxy_fence"
    all = opt_prop_def(UnitAttr)
    assembly_format = "(`all` $all^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, *, all: bool) -> None:
        super().__init__(properties={"all": flag(all)})


@irdl_op_definition
class RegistersOp(ChoreoOp):
    """Set the registers of each thread of a warpgroup. To `grow`, it waits until others shrink."""

    name = "choreo.registers"
    count = prop_def(Number)
    grows = opt_prop_def(UnitAttr)
    assembly_format = "$count (`grows` $grows^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, count: int, *, grows: bool) -> None:
        super().__init__(properties={"count": Number.of(count), "grows": flag(grows)})

    def verify_(self) -> None:
        require(self.count.value in range(24, 257, 8), "expected 24 to 256 registers, in eights")


@irdl_op_definition
class TiledOp(PureOp):
    """A view of a buffer with a `tiling`, whose elements are looked up where they really are."""

    name = "choreo.tiled"
    view = operand_def(SpannedType)
    buffer = operand_def(SpannedType)
    result = result_def(SpannedType)
    assembly_format = "$view `in` $buffer attr-dict `:` type($result)"
    IS_CAST: ClassVar[bool] = True

    def __init__(self, view: SSAValue, buffer: SSAValue) -> None:
        super().__init__(operands=[view, buffer], result_types=[view.type])

    def verify_(self) -> None:
        require(tiling_of(self.buffer), "the buffer has no tiling")
        require_same(self.result.type, self.view.type, "it keeps the type of the view")


HOPPER_OPS: tuple[type[ChoreoOp], ...] = (
    *(PartyOp, MeetOp, AbortFlagOp, TensorMapOp, TensorCopyOp, FinishStoresOp),
    *(ClusterSyncOp, TakeOperandOp, DrainOp, ProxyFenceOp, RegistersOp, TiledOp),
)
