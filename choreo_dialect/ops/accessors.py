"""Quicker reading of named operands and results, on which passes spend a tenth of their time.

xDSL's descriptors make several calls and a new wrapper object for each read.
"""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation
from xdsl.irdl import VarIRConstruct
from xdsl.irdl.operations import BaseAccessor, BaseAttrAccessor, BeforeVariadicSingleAccessor

_TUPLES: dict[VarIRConstruct, Callable[[Operation], Any]] = {
    VarIRConstruct.OPERAND: attrgetter("_operands"),
    VarIRConstruct.RESULT: attrgetter("results"),
    VarIRConstruct.REGION: attrgetter("regions"),
}


def speed_up_accessors(kind: type[Operation]) -> None:
    for name, accessor in list(vars(kind).items()):
        if isinstance(accessor, BaseAccessor | BaseAttrAccessor) and accessor.construct in _TUPLES:
            setattr(kind, name, property(_reader(accessor)))


def _reader(accessor: BaseAccessor | BaseAttrAccessor) -> Callable[[Operation], object]:
    values, position = _TUPLES[accessor.construct], accessor.idx
    if isinstance(accessor, BeforeVariadicSingleAccessor):
        return lambda op: tuple(values(op))[position]
    if isinstance(accessor, BaseAccessor):
        return lambda op: accessor.index(values(op))
    key = accessor.option.attribute_name
    return lambda op: accessor.index(_lengths(op.properties[key]), values(op))


def _lengths(segments: Any) -> tuple[int, ...]:
    return _unpacked(segments.data.data)


@cache
def _unpacked(data: bytes) -> tuple[int, ...]:
    return tuple(i32.iter_unpack(data))
