"""Bringing IR that an earlier release saved up to today's format."""

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.utils.hints import isa

from . import ops
from .attributes import Integers, Number, Word, Words, word
from .module import CURRENT_VERSION, VERSION, functions
from .traversal import find

_ONCE_ONLY = {
    "choreo.levels_mapped": "map_levels",
    "choreo.regions_serialized": "serialize_regions",
    "gpu.blocks_mapped": "gpu_map_blocks",
}
_LOWERED = (ops.StridedOp, ops.CopyOp, ops.DistributeOp, ops.PlaceOp, ops.SlotsOp, ops.NullOp)


def migrate(module: ModuleOp) -> None:
    if module.attributes.get(VERSION) == Number.of(1):
        for function in functions(module):
            _from_version_1(function)
        module.attributes[VERSION] = Number.of(CURRENT_VERSION)


def _from_version_1(function: ops.FuncOp) -> None:
    """Version 1 kept in attributes what are now properties, and had no stages."""
    ran = [name for mark, name in _ONCE_ONLY.items() if function.attributes.pop(mark, None)]
    function.ran = Words(tuple(ran)) if ran else None
    if isinstance(proved := function.attributes.pop("choreo.proved", None), Number):
        function.proved = proved
        if find(function, (*_LOWERED, *ops.GPU_OPS)):
            function.reach(ops.Stage.LOWERED)
    for op in find(function, ops.IfOp):
        is_relied_on = op.attributes.pop("choreo.relied_on", None)
        if op.attributes.pop("choreo.arguments_disjoint", None):
            op.guard = word("relied" if is_relied_on else "unused")
    for op in find(function, ops.CopyOp):
        if isa(method := op.attributes.pop("gpu.method", None), ArrayAttr[Word]):
            op.method = Words(tuple(each.data for each in method))
        if isinstance(most := op.attributes.pop("gpu.most", None), Integers):
            op.most = most
