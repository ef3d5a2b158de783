from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.levels import Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import fragment_of, is_fragment
from choreo_dialect.tiling import ATOM_ROWS, PIECE, WIDTHS, Tiling
from choreo_dialect.traversal import is_defined_in, replace, walk
from choreo_dialect.types import element_type, spanned

from ..analysis.accesses import accesses_of, buffer_name
from ..analysis.cache import flow_of
from ..analysis.future_pools import needed_by, partition
from ..analysis.pointers import Pointers
from ..analysis.roles import Roles, first_of, inner_regions
from ..analysis.structure import constant_bytes
from ..analysis.uniformity import union
from ..base import FunctionPass
from ..common.teams import instance_number
from ..legalize.events import hoist_events, hoist_shared
from .teams import architecture, block_of, dense_view, in_nest, nests_in, regions_at
from .tiles import Tile, Tiles, is_describable, may_be_wgmma

_RESERVED_BYTES = 1024
"""For events, and for the scalars that threads hand to each other."""


class Use(NamedTuple):
    kind: Literal["tma", "along_k", "across_k", "matrices"]
    tile: Tile


class GpuChooseLayouts(FunctionPass):
    """Choose the `tiling` of each shared buffer that tensor copies or products use.

    It is the one that lets most of them be `wgmma` and TMA, with the widest swizzle. Buffers that
    one view may lie in become one. A buffer that C++ gets a pointer into stays row-major.
    """

    name = "choreo-gpu-choose-layouts"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for top in nests_in(function):
            hoist_shared(top, diagnostics)
        for block in regions_at(function, None):
            hoist_events(block)
        if diagnostics.has_errors or not any(map(_tensor_views, walk(function))):
            return
        _give_groups_parts(function)
        _merge_aliases(function)
        tiles = Tiles(function)
        uses: dict[SSAValue, list[Use]] = {}
        for use in (use for op in walk(function) for use in _uses(op, tiles)):
            if len(use.tile.roots) == 1:
                uses.setdefault(use.tile.roots[0], []).append(use)
        plain = _seen_from_outside(function, tiles.pointers)
        chosen = {root: _best(tiles, root, found, root in plain) for root, found in uses.items()}
        for block in regions_at(function, None):
            own = {root: tiling for root, tiling in chosen.items() if is_defined_in(root, block)}
            room = architecture().shared_bytes - _RESERVED_BYTES
            is_tight = sum(tiling.size for tiling in own.values()) > room
            for root, tiling in own.items():
                alloc = root.owner
                assert isinstance(alloc, ops.AllocOp)
                if not is_tight or any(use.kind != "matrices" for use in uses[root]):
                    alloc.tiling = Integers(tiling)
                    layout = (
                        "row-major" if tiling.is_linear else f"in panels of {tiling.width} bytes"
                    )
                    self.remark(diagnostics, alloc, f"`{buffer_name(root)}` lies {layout}")


def _tensor_views(op: Operation) -> list[SSAValue]:
    if isinstance(op, ops.DmaOp):
        return [op.global_and_shared[1]] if op.tma and architecture().has_tma else []
    views = (access.view for access in accesses(op)) if isinstance(op, ops.GroupOp) else ()
    metadata = op.metadata if isinstance(op, ops.MmaOp) else None
    is_matrix = not isinstance(op, ops.MmaLoadOp) or fragment_of(op.fragment).rank == 2
    return [view for view in views if is_matrix and not is_fragment(view) and view is not metadata]


def _uses(op: Operation, tiles: Tiles) -> Iterator[Use]:
    for view in _tensor_views(op):
        if (tile := tiles.of(view, op)) is None:
            continue
        if isinstance(op, ops.DmaOp):
            yield Use("tma", tile)
        elif not (isinstance(op, ops.MmaOp) and may_be_wgmma(op)):
            yield Use("matrices", tile)
        else:
            for side in (side for side in (0, 1) if op.operands[1 + side] is view):
                kind = "along_k" if op.depth_axes[side] else "across_k"
                yield Use(kind if is_describable(op, side) else "matrices", tile)


def _seen_from_outside(function: ops.FuncOp, pointers: Pointers) -> set[SSAValue]:
    """The buffers of ops that do not say what they access, and of views with several buffers."""
    found: set[SSAValue] = set()
    for access in accesses_of(walk(function)):
        roots = pointers.roots(access.view)
        if not access.is_certain or len(roots) > 1:
            found.update(roots)
    return found


def _best(tiles: Tiles, root: SSAValue, uses: list[Use], stays_linear: bool) -> Tiling:
    assert isinstance(root.owner, ops.AllocOp)
    size = constant_bytes(root.owner, tiles.flow) or 0
    pitches = Counter(use.tile.pitch for use in uses if use.tile.rows > 1)
    candidates = [Tiling.linear(size)]
    for pitch in () if stays_linear else pitches:
        candidates += [Tiling.of(size, pitch, width) for width in WIDTHS if pitch % width == 0]
    has_columns = any(use.kind != "tma" for use in uses)

    def merit(tiling: Tiling) -> tuple[int, int, int]:
        described = sum(
            tiles.suits_wgmma(tile, tiling, along_k=kind == "along_k")
            for kind, tile in uses
            if kind in ("along_k", "across_k")
        )
        copied = sum(tiles.suits_tma(tile, tiling) for kind, tile in uses if kind == "tma")
        # Narrow panels make TMA slow, and whole rows only conflict when read by columns.
        linear = 48 if has_columns and not described else PIECE if described else 256
        return described, copied, linear if tiling.is_linear else tiling.width

    return max(candidates, key=merit)


def _give_groups_parts(function: ops.FuncOp) -> None:
    """A tile of which each group has its own becomes a part of one buffer of the block."""
    pointers, builder = Pointers(function), Builder(function)
    views = (view for op in walk(function) for view in _tensor_views(op))
    roots = dict.fromkeys(root.owner for view in views for root in pointers.roots(view))
    allocs = [
        op
        for op in roots
        if isinstance(op, ops.AllocOp)
        and level_at(op) is Level.GROUP
        and in_nest(op)
        and spanned(op.result).storage == "shared"
    ]
    roles = Roles(flow_of(function))
    plans: list[tuple[ops.AllocOp, range, list[int]]] = []
    for op in allocs:
        sizes, width = (
            [size.constant or 0 for size in roles.flow.polys(op.sizes)],
            roles.nest(op).width,
        )
        using = (user for user in needed_by(op.result) if accesses(user) and roles.knows(user))
        threads = union(map(roles.reaching, using))
        if pointers.is_kept(op.result) or any(
            not roles.knows(user) for user in needed_by(op.result)
        ):
            threads = roles.reaching(op)
        if all(sizes) and threads:
            plans.append(
                (op, range(first_of(threads) // width, -(-threads.bit_length() // width)), sizes)
            )
    for op, groups, sizes in plans:
        top = inner_regions(op)[0]
        extents = list(map(builder.before(top, like=op).index, (len(groups), *sizes)))
        parts = builder.alloc(element_type(op.result), extents, "shared")
        parts.name_hint = op.result.name_hint
        number = builder.binary(
            "sub", instance_number(top, builder.before(op)), builder.index(groups[0])
        )
        replace(op, builder.pick(parts, number))


def _merge_aliases(function: ops.FuncOp) -> None:
    """A layout is found from the start of a buffer, so a view must know which buffer it is in."""
    tiles, builder = Tiles(function), Builder(function)
    views = (view for op in walk(function) for view in _tensor_views(op))
    links = [roots for roots in map(tiles.pointers.roots, views) if len(roots) > 1]
    for roots in partition(list(dict.fromkeys(root for link in links for root in link)), links):
        if not all(map(tiles.is_on_chip, roots)):
            continue
        allocs = [root.owner for root in roots if isinstance(root.owner, ops.AllocOp)]
        layouts = [tiles.flow.layout(root) for root in roots]
        unit = ATOM_ROWS * layouts[0].sizes[-1].offset
        counts = [-(-layout.count.offset // unit) * unit for layout in layouts]
        builder.at_start(block_of(allocs[0]).block).location = allocs[0].location
        merged = builder.alloc(element_type(roots[0]), [builder.index(sum(counts))], "shared")
        merged.name_hint = roots[0].name_hint
        for number, (op, layout) in enumerate(zip(allocs, layouts, strict=True)):
            sizes = Materializer(builder.before(op)).values(layout.sizes)
            replace(op, dense_view(builder, merged, sizes, builder.index(sum(counts[:number]))))
