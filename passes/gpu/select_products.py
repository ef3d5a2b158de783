from math import inf, prod

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, Words, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.levels import WARP, WARPGROUP, Level
from choreo_dialect.materialize import Materializer, source_of
from choreo_dialect.ops.fragments import is_only_loaded
from choreo_dialect.ops.hopper import TakeOperandOp
from choreo_dialect.ops.products import fragment_of, is_fragment, matrix_shape
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import enclosing, erase, find, is_defined_in, users
from choreo_dialect.types import element_type, is_spanned, size_in_bytes

from ..analysis.future_pools import needed_by
from ..analysis.roles import inner_regions
from ..base import FunctionPass
from .staging import staged, whole_of
from .teams import architecture, block_of
from .tiles import Tile, Tiles, gathers, is_describable, may_be_wgmma, tiling_at


class GpuSelectProducts(FunctionPass):
    """Choose the instructions of each product, load and store, and the layout of each fragment.

    A warpgroup's product is `wgmma` if the layout of B allows, with A from registers if need be.
    All others are `mma.sync`, whose sums lie in the same registers.
    """

    name = "choreo-gpu-select-products"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if all(op.warps for op in find(function, ops.FragmentOp)):
            return
        tiles, builder = Tiles(function), Builder(function)
        methods = {op: _product_method(op, tiles) for op in find(function, ops.MmaOp)}
        for op, method in methods.items():
            for position in (1, 3) if op.metadata and method[0] != "wgmma" else ():
                if is_fragment(op.operands[position]):
                    op.operands[position] = staged(op.operands[position], op)
        if any(op.metadata for op in methods):
            tiles = Tiles(function)
        places = {
            (op, view): tiles.of(view, op)
            for op in find(function, ops.GroupOp)
            for view in op.operands
            if is_spanned(view.type)
        }
        for store in find(function, ops.MmaStoreOp):
            store.method = word(_store_method(store, places[store, store.view], tiles))
        operands = _Operands(builder, places)
        for op, method in methods.items():
            for side in (0, 1):
                if method[1 + side] == "registers":
                    operands.provide(op, side)
            if op.metadata and method[0] == "wgmma":
                operands.provide(op, 2)
            op.method = Words(method)
            if method[0] != "wgmma" and inner_regions(op)[0].warpgroup and architecture().has_wgmma:
                self.remark(
                    diagnostics, op, f"this is `mma.sync`, which is slower: {_obstacle(op)}"
                )
        operands.drop_unused()
        for fragment in find(function, ops.FragmentOp):
            statements = [op for op in needed_by(fragment.result) if accesses(op)]
            fragment.holds = fragment.holds or word("sums")
            is_wide = any(top.warpgroup for op in statements for top in inner_regions(op)[:1])
            fragment.warps = Number.of(WARPGROUP // WARP if is_wide else 1)
            _unroll_picks(fragment)
        for load in find(function, ops.MmaLoadOp):
            load.method = load.method or word("elements")
        for op in filter(gathers, find(function, ops.GroupOp)):
            if loop := enclosing(op, ops.ForOp):  # Copies of those would spill.
                loop.unroll = loop.unroll or Number.of(1)


def _product_method(op: ops.MmaOp, tiles: Tiles) -> tuple[str, ...]:
    def is_described(side: int) -> bool:
        tile = tiles.of(op.operands[1 + side], op)
        if not (tile and (tiling := tiling_at(tile)) and is_describable(op, side)):
            return False
        return tiles.suits_wgmma(tile, tiling, along_k=op.depth_axes[side] == 1)

    if may_be_wgmma(op) and is_described(1):
        return "wgmma", "descriptor" if is_described(0) else "registers", "descriptor"
    reads = (
        "registers" if is_fragment(view) else _read_method(view, tiles.of(view, op), side, axis)
        for side, (view, axis) in enumerate(zip((op.a, op.b), op.depth_axes, strict=True))
    )
    a, b = reads
    return "mma_sync", "elements" if op.metadata else a, b


def _obstacle(op: ops.MmaOp) -> str:
    if not is_describable(op, 1):
        return "`wgmma` needs K along the rows of a second operand of this type"
    if not may_be_wgmma(op):
        return "`wgmma` has no such type or shape"
    return "the second operand is not a whole tile of shared memory, from a multiple of 8 rows on"


def _read_method(view: SSAValue, tile: Tile | None, side: int, depth_axis: int) -> str:
    shape, each = matrix_shape(view), size_in_bytes(element_type(view))
    is_whole = shape[1 - depth_axis] % (16, 8)[side] == 0 and shape[depth_axis] * each % 32 == 0
    if not (tile and tiling_at(tile) and Tiles.suits_ldmatrix(tile) and is_whole) or each == 8:
        return "elements"
    return "matrices" if depth_axis else "transposed_matrices" if each == 2 else "elements"


def _store_method(op: ops.MmaStoreOp, tile: Tile | None, tiles: Tiles) -> str:
    is_whole = not (op.limits or op.corner) and matrix_shape(op.fragment)[0] % 16 == 0
    is_whole &= matrix_shape(op.fragment)[1] % 8 == 0
    has_instruction = architecture().has_stmatrix and size_in_bytes(element_type(op.view)) == 2
    if tile and tiling_at(tile) and Tiles.suits_ldmatrix(tile) and is_whole and has_instruction:
        return "transposed_matrices" if op.transposed else "matrices"
    is_contiguous = tiles.flow.layout(op.view).strides[-1] == 1
    if op.transposed or not is_contiguous:
        return "elements"
    # The pairs of four lanes would fill only half of a 32-byte sector.
    roots = tiles.pointers.roots(op.view)
    is_global = bool(roots) and not any(is_defined_in(root, block_of(op)) for root in roots)
    is_narrow = is_global and size_in_bytes(element_type(op.view)) == 2
    return "vectors" if is_narrow and matrix_shape(op.fragment)[1] % 32 == 0 else "pairs"


class _Operands:
    """Makes the fragments that hold operands, one for each way in which a value is used."""

    def __init__(
        self, builder: Builder, places: dict[tuple[ops.GroupOp, SSAValue], Tile | None]
    ) -> None:
        self.builder, self.places = builder, places
        self.made: dict[tuple[SSAValue, str], SSAValue] = {}
        self.read: dict[tuple[SSAValue, str], tuple[ops.MmaOp, SSAValue]] = {}
        """For a view of memory, the last product to use it and the operand that it got."""

    def provide(self, op: ops.MmaOp, side: int) -> None:
        """`side` is 0 for A, 1 for B and 2 for the metadata."""
        value = op.operands[1 + side]
        if side < 2:
            holds = "ab"[side] + ("" if op.depth_axes[side] else "_transposed")
        else:
            holds = "byte_positions" if size_in_bytes(element_type(op.a)) == 1 else "positions"
        if not is_fragment(value):
            earlier, operand = self.read.get((value, holds), (None, None))
            if operand is None or earlier is not _product_before(op):
                operand = self._declare(value, holds, op)
                self._load(value, operand, op, self.places[op, value])
            self.read[value, holds] = op, operand
        elif not is_only_loaded(value):
            operand, whole, meaning = self._declare(value, holds, op), whole_of(value), Symbolic()
            column = meaning.layout(value).start - meaning.layout(whole).start
            take = TakeOperandOp(whole, Materializer(self.builder).value(column), operand)
            _unroll_loops(self.builder.insert(take).column, fragment_of(whole).shape[1])
        elif (operand := self.made.get((value, holds))) is None:
            operand = self.made[value, holds] = self._declare(value, holds, fragment_of(value))
            for load in (user for user in users(value) if isinstance(user, ops.MmaLoadOp)):
                self._load(load.view, operand, load, self.places[load, load.view])
        op.operands[1 + side] = operand

    def _declare(self, like: SSAValue, holds: str, before: Operation) -> SSAValue:
        fragment = ops.FragmentOp(element_type(like), matrix_shape(like))
        fragment.holds, fragment.result.name_hint = word(holds), like.name_hint or holds[0]
        return self.builder.before(before).insert(fragment).result

    def _load(
        self, view: SSAValue, operand: SSAValue, before: Operation, tile: Tile | None
    ) -> None:
        holds = fragment_of(operand).holds
        assert holds is not None
        corner = isinstance(before, ops.MmaLoadOp) and before.corner is not None
        load = self.builder.before(before).insert(ops.MmaLoadOp(view, operand, corner=corner))
        if not corner and not holds.data.endswith("positions"):
            side, axis = "ab".index(holds.data[0]), int("transposed" not in holds.data)
            load.method = word(_read_method(view, tile, side, axis))

    def drop_unused(self) -> None:
        for value in dict.fromkeys(value for value, _ in self.made):
            if all(isinstance(user, ops.MmaLoadOp) for user in users(value)):
                for op in (*users(value), fragment_of(value)):
                    erase(op)


def _product_before(op: ops.MmaOp) -> Operation | None:
    """The statement before `op`, past what changes no memory."""
    earlier = op.prev_op
    while isinstance(earlier, ops.PureOp) or (
        isinstance(earlier, ops.BarrierOp) and earlier.implied and earlier.shared_per is Level.GROUP
    ):
        earlier = earlier.prev_op
    return earlier


def _unroll_picks(fragment: ops.FragmentOp) -> None:
    for pick in (op for op in needed_by(fragment.result) if isinstance(op, ops.PickOp)):
        _unroll_loops(pick.index, prod(fragment.dims[: -fragment.rank]))


def _unroll_loops(index: SSAValue, most_trips: int) -> None:
    """A fragment only stays in registers if the indices into it become constants."""
    for value in filter(None, map(source_of, Symbolic().poly(index).symbols)):
        loop = value.owner.parent_op() if isinstance(value, BlockArgument) else None
        if isinstance(loop, ops.ForOp) and (loop.constant_trips or inf) <= most_trips:
            loop.unroll = Number.of(0)
