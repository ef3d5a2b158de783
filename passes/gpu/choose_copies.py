from math import prod

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers, Words, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.layout import Layout
from choreo_dialect.ops.gpu import LaunchOp
from choreo_dialect.ops.lanes import VECTOR_BYTES
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import find, is_defined_in
from choreo_dialect.types import element_type, size_in_bytes

from ..analysis.pointers import Pointers
from ..base import FunctionPass
from ..context import tuning
from .teams import is_team_code

_LARGEST_RAGGED_TILE = 1 << 16


class GpuChooseCopies(FunctionPass):
    """Say how each copy of a kernel moves its data.

    `vectors` are 16 bytes wide. `squares` transpose without bank conflicts. A side whose alignment
    is not proved is checked. A copy in flight from global to shared memory is `async`.
    """

    name = "choreo-gpu-choose-copies"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        meaning, pointers = Symbolic(), Pointers(function)
        for launch in find(function, LaunchOp):
            for op in find(launch, ops.CopyOp):
                method = _widening(op, meaning)
                if "squares" not in method and _can_be_async(op, launch, pointers):
                    method.append("async")
                op.method = Words(tuple(method or ["elements"]))
                sizes = meaning.layout(op.destination).sizes
                most = [max(size.interval[1], 1) for size in sizes]
                is_ragged = any(size.constant is None for size in sizes)
                if is_ragged and prod(most) <= _LARGEST_RAGGED_TILE:
                    op.most = Integers(tuple(map(int, most)))


def _widening(op: ops.CopyOp, meaning: Symbolic) -> list[str]:
    strides = meaning.layout(op.destination).strides
    if 1 in strides[:-1] and strides[-1] != 1:
        order = sorted(range(len(strides)), key=lambda axis: strides[axis] == 1)
        op.operands = [_permuted(op, view, order) for view in op.operands[:2]]
    source, destination = map(meaning.layout, (op.source, op.destination))
    if not source.sizes or destination.strides[-1] != 1:
        return []
    each = VECTOR_BYTES // size_in_bytes(element_type(op.source))
    proved = [_is_aligned(side, each) for side in (source, destination)]
    checks = [
        f"check_{name}" for name, p in zip(("source", "destination"), proved, strict=True) if not p
    ]
    if source.strides[-1] == 1:
        steps = (source.sizes[-1], *source.strides[:-1], *destination.strides[:-1])
        never = any((step.constant or 0) % each for step in steps)
        # Testing the address of a thread's buffer would force it out of registers.
        pinned = any(
            _is_on_stack(side) and not is_proved
            for side, is_proved in zip((source, destination), proved, strict=True)
        )
        return [] if never or pinned else ["vectors", *checks]
    across = next((axis for axis, stride in enumerate(source.strides) if stride == 1), None)
    if across is None or not is_team_code(op):
        return []
    if min(source.sizes[axis].interval[1] for axis in (across, -1)) < tuning().smallest_square:
        return []
    order = [axis for axis in range(len(source.sizes)) if axis != across]
    order.insert(-1, across)
    op.operands = [_permuted(op, view, order) for view in op.operands[:2]]
    return ["squares", *checks]


def _permuted(op: ops.CopyOp, view: SSAValue, order: list[int]) -> SSAValue:
    old = view.owner
    assert isinstance(old, ops.StridedOp)
    geometry = ([values[axis] for axis in order] for values in (old.sizes, old.strides))
    return Builder.around(op).strided(old.source, old.offset, *geometry)


def _is_on_stack(layout: Layout) -> bool:
    base = layout.base.owner
    return isinstance(base, ops.AllocOp) and base.place == word("stack")


def _is_aligned(layout: Layout, each: int) -> bool:
    is_planned = isinstance(layout.base.owner, ops.PlaceOp) or _is_on_stack(layout)
    return is_planned and all(factor % each == 0 for factor in layout.start.terms.values())


def _can_be_async(op: ops.CopyOp, launch: LaunchOp, pointers: Pointers) -> bool:
    defer = op.parent_op()
    if not isinstance(defer, ops.DeferOp) or len(find(defer, ops.CopyOp)) > 1:
        return False
    return not any(is_defined_in(root, launch) for root in pointers.roots(op.source)) and all(
        isinstance(root.owner, ops.PlaceOp) and root.owner.arena is launch.block.args[0]
        for root in pointers.roots(op.destination)
    )
