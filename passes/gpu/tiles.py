"""Where the views of tensor copies and products lie in shared memory, and what each asks of it."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import ge, le
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import word
from choreo_dialect.levels import Level
from choreo_dialect.ops.memory import tiling_of
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.tiling import ATOM_ROWS, PIECE, Tiling
from choreo_dialect.types import element_type, is_integer, size_in_bytes, spanned

from ..analysis.cache import flow_of
from ..analysis.pointers import Pointers
from ..analysis.roles import inner_regions
from ..analysis.structure import constant_bytes
from .teams import architecture


class Tile(NamedTuple):
    """A view with contiguous rows that are evenly spaced. All but `rows` counts bytes."""

    op: Operation
    view: SSAValue
    roots: list[SSAValue]
    starts: list[Poly]
    """Its offset in its buffer, for each place that a pointer behind it may have."""
    rows: int
    row_bytes: int
    pitch: int

    def is_aligned(self, bytes: int) -> bool:
        return all(n % bytes == 0 for start in self.starts for n in start.terms.values())


class Tiles:
    def __init__(self, function: ops.FuncOp) -> None:
        self.flow, self.pointers = flow_of(function), Pointers(function)

    def of(self, view: SSAValue, op: Operation) -> Tile | None:
        """None unless `view` is a whole tile of constant shape, in shared buffers of the block."""
        if is_fragment(view):
            return None
        layout, each = self.flow.layout(view), size_in_bytes(element_type(view))
        roots, starts = self.pointers.roots(view), self._starts(view, 0)
        sizes = [size.constant or 0 for size in layout.sizes]
        if not (roots and starts and all(map(self.is_on_chip, roots)) and all(sizes)):
            return None
        outer = [(n, s.constant) for n, s in zip(sizes[:-1], layout.strides, strict=False) if n > 1]
        pitch = outer[-1][1] if outer else sizes[-1]
        spacing = [(pitch or 0) * prod(n for n, _ in outer[k + 1 :]) for k in range(len(outer))]
        if not pitch or layout.strides[-1] != 1 or spacing != [stride for _, stride in outer]:
            return None
        if not self.flow.proves(op, layout.fits) and not (isinstance(op, ops.DmaOp) and op.tma):
            return None
        starts = [start * each for start in starts]
        return Tile(op, view, roots, starts, prod(sizes[:-1]), sizes[-1] * each, pitch * each)

    def is_on_chip(self, root: SSAValue) -> bool:
        alloc = root.owner
        return (
            isinstance(alloc, ops.AllocOp)
            and spanned(root).storage == "shared"
            and level_at(alloc) is Level.BLOCK
            and bool(constant_bytes(alloc, self.flow))
        )

    def _starts(self, view: SSAValue, depth: int) -> list[Poly]:
        layout = self.flow.layout(view)
        base = layout.base.owner
        if isinstance(base, ops.AllocOp):
            return [layout.start]
        if depth > 2:
            return []
        if isinstance(base, ops.SelectOp):  # it stands for the frames of its options
            sources = [(o, self.flow.layout(o)) for o in base.options]
            found = [
                [s - of.start + of.offset for s in self._starts(o, depth + 1)] for o, of in sources
            ]
        else:
            found = [self._starts(value, depth + 1) for value in self.pointers.sources(layout.base)]
        return [start + layout.start for starts in found for start in starts] if all(found) else []

    def starts_an_atom(self, tile: Tile, tiling: Tiling, alignment: int) -> bool:
        """Whether it has the buffer's rows, from a multiple of 8 rows and `alignment` bytes on."""
        atom = ATOM_ROWS * tiling.row_bytes
        if (tile.rows > 1 and tile.pitch != tiling.row_bytes) or not tile.is_aligned(alignment):
            return False
        for start in tile.starts:
            terms = {monomial: n for monomial, n in start.terms.items() if monomial and n % atom}
            column = Poly(terms) + start.offset % atom
            inside = ge(column, 0) & le(column + tile.row_bytes, tiling.row_bytes)
            if not self.flow.proves(tile.op, inside):
                return False
        return True

    def suits_tma(self, tile: Tile, tiling: Tiling) -> bool:
        if tiling.is_linear:
            return tile.pitch == tile.row_bytes and tile.is_aligned(tiling.alignment)
        is_whole = tile.row_bytes % tiling.width == 0
        return is_whole and self.starts_an_atom(tile, tiling, tiling.width)

    def suits_wgmma(self, tile: Tile, tiling: Tiling, *, along_k: bool) -> bool:
        """`along_k`: K runs along the rows, of which an instruction takes 32 bytes at a time.

        A sparse one takes 64 of B, which must lie in one panel.
        """
        is_sparse = isinstance(tile.op, ops.MmaOp) and tile.view is tile.op.b and tile.op.metadata
        unit = (64 if is_sparse else min(tiling.width, 32)) if along_k else tiling.width
        if unit > tiling.width:
            return False
        return tile.row_bytes % unit == 0 and self.starts_an_atom(tile, tiling, unit)

    @staticmethod
    def suits_ldmatrix(tile: Tile) -> bool:
        return tile.is_aligned(PIECE) and tile.pitch % PIECE == 0


def tiling_at(tile: Tile | None) -> Tiling | None:
    return tiling_of(tile.roots[0]) if tile and len(tile.roots) == 1 else None


def may_be_wgmma(op: ops.MmaOp) -> bool:
    """Whether the instruction has the product's types and shape, and can read its B."""
    each, n = size_in_bytes(element_type(op.b)), op.shape[1]
    is_odd_integer = is_integer(element_type(op.b)) and n > 32 and n % 16
    is_warpgroup = inner_regions(op)[0].warpgroup and architecture().has_wgmma
    return bool(is_warpgroup) and each < 8 and not is_odd_integer and is_describable(op, 1)


def is_describable(op: ops.MmaOp, side: int) -> bool:
    """Only 16-bit operands may have K across their rows."""
    view = (op.a, op.b)[side]
    return op.depth_axes[side] == 1 or size_in_bytes(element_type(view)) == 2


def gathers(op: ops.GroupOp) -> bool:
    """Whether it reads a matrix element by element, which takes many addresses."""
    if isinstance(op, ops.MmaOp):
        return op.method is not None and "elements" in op.method.data
    return isinstance(op, ops.MmaLoadOp) and len(op.axes) == 2 and op.method == word("elements")
