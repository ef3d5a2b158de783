from collections import Counter

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.poly import dot, product
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.layout import dense_strides
from choreo_dialect.levels import MOST_THREADS, Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import enclosing, erase, find, replace, users
from choreo_dialect.types import element_type, size_in_bytes

from ..analysis.pointers import Pointers
from ..base import FunctionPass
from ..context import tuning
from .real_threads import block_threads
from .teams import block_of, group_width, is_team_code


class GpuPrivatize(FunctionPass):
    """Move an array into registers if each thread uses only its own element.

    `choreo-split-barriers` makes such arrays for the values that a thread needs after a barrier.
    The buffer that replaces the array is declared by the team, but `on stack`.
    """

    name = "choreo-gpu-privatize"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        meaning, pointers, builder = Symbolic(), Pointers(function), Builder(function)
        arrays = (op for op in find(function, ops.AllocOp) if op.sizes and is_team_code(op))
        taken = Counter[ops.ParallelOp]()
        for array in (op for op in arrays if not op.place):
            element, each = element_type(array.result), array.sizes[1:]
            sizes = [size.constant for size in meaning.polys(each)]
            count = product(meaning.polys(each)).constant or 0
            size, kernel = count * size_in_bytes(element), block_of(array)
            if (
                None in sizes
                or not 0 < size <= tuning().largest_local
                or (each and taken[kernel] + size > tuning().local_per_kernel)
                or not all(_takes_own_part(op, array, meaning) for op in users(array.result))
                or pointers.is_kept(array.result)
                or array.result in pointers.atomic_roots
            ):
                continue
            taken[kernel] += size
            own = builder.before(array).alloc(element, each, "local")
            assert isinstance(own.owner, ops.AllocOp)
            own.owner.place, own.name_hint = word("stack"), array.result.name_hint
            for user in users(array.result):
                if isinstance(user, ops.PickOp):
                    replace(user, own)
                else:
                    user.operands = [own, *user.operands[2:]]
            erase(array)


def _takes_own_part(op: Operation, array: ops.AllocOp, meaning: Symbolic) -> bool:
    """Whether the op's first index is the rank of the hardware thread that runs it."""
    region = enclosing(op, ops.ParallelOp)
    if (
        not isinstance(op, ops.PickOp | ops.LoadOp | ops.StoreOp)
        or not region
        or region.at_level is not Level.THREAD
    ):
        return False
    counts = meaning.polys(region.counts)
    if level_at(array) is not Level.BLOCK:
        most = group_width(array)
    elif (dictated := block_threads(block_of(array), meaning)) is not None:
        most = dictated.interval[0]
    else:
        most = chosen.value if (chosen := block_of(array).threads) else MOST_THREADS
    return (
        enclosing(region, ops.ParallelOp) is enclosing(array, ops.ParallelOp)
        and all(ops.constant_of(count) for count in region.counts)
        and product(counts).interval[1] <= most
        and meaning.poly(op.operands[1])
        == dot(meaning.polys(region.block.args), dense_strides(counts))
    )
