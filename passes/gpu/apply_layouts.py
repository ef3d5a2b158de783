from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.ops.hopper import FinishStoresOp, TensorCopyOp, TiledOp
from choreo_dialect.ops.memory import tiling_of
from choreo_dialect.traversal import find, move_before, walk

from ..analysis.pointers import Pointers
from ..base import FunctionPass
from .teams import block_of


class GpuApplyLayouts(FunctionPass):
    """Make each access to a buffer with a `tiling` go through `choreo.tiled`.

    Views and pointers keep counting row-major, so only the accesses themselves see the layout.
    """

    name = "choreo-gpu-apply-layouts"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not any(op.tiling for op in find(function, ops.PlaceOp)):
            return
        pointers, builder = Pointers(function), Builder(function)
        for op in walk(function):
            if isinstance(op, FinishStoresOp):
                continue
            for view in dict.fromkeys(access.view for access in accesses(op)):
                user = view.owner if isinstance(view.owner, ops.AddressOp) else op
                view = user.view if isinstance(user, ops.AddressOp) else view
                root = next(iter(pointers.roots(view)), None)
                tiling = root and tiling_of(root)
                if not (root and tiling) or isinstance(view.owner, TiledOp):
                    continue
                if (
                    not tiling.is_linear
                    or isinstance(op, TensorCopyOp)
                    or (isinstance(op, ops.MmaOp) and op.is_wgmma)
                ):
                    tiled = builder.before(user).insert(TiledOp(view, _visible(root, user))).result
                    user.operands = [tiled if value is view else value for value in user.operands]


def _visible(buffer: SSAValue, user: Operation) -> SSAValue:
    """The pointer of a future can outlive the block that declares its buffer."""
    place = buffer.owner
    assert isinstance(place, ops.PlaceOp) and place.parent
    top = block_of(user).block.first_op
    if top and top is not place:
        move_before(place, top)
    return buffer
