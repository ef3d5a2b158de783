"""Runs the ops of other dialects that have an `interpret` method."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from xdsl.interpreter import PythonValues
from xdsl.ir import Attribute, Operation

from ..extension import Interpretable
from ..types import element_type, scalar
from .faults import Undefined
from .history import Access
from .memory import Indices, View, every_index
from .scalars import convert


def interpret_extension(op: Operation, operands: PythonValues, access: Access) -> list[Any]:
    """The op's results, each rounded or wrapped to its type."""
    passed = (
        _Tile(value, element_type(operand), access) if isinstance(value, View) else value
        for operand, value in zip(op.operands, operands, strict=True)
    )
    returned: Any = cast(Interpretable, op).interpret(*passed)
    values = [returned] * len(op.results) if len(op.results) < 2 else returned
    return [_as(type, value) for type, value in zip(op.result_types, values, strict=True)]


def _as(type: Attribute, value: Any) -> Any:
    return convert(value, info) if (info := scalar(type)) else value


class _Tile:
    def __init__(self, view: View, element: Attribute, access: Access) -> None:
        self._view, self._element, self._access = view, element, access
        self.shape = view.shape

    def indices(self) -> Iterator[Indices]:
        return iter(every_index(self.shape))

    def __getitem__(self, at: int | Sequence[int]) -> float:
        value = self._view.buffer.read(self._address(at), self._access)
        if isinstance(value, Undefined):
            raise value.fault
        return value

    def __setitem__(self, at: int | Sequence[int], value: float) -> None:
        self._view.buffer.write(self._address(at), _as(self._element, value), self._access)

    def _address(self, at: int | Sequence[int]) -> int:
        return self._view.element([at] if isinstance(at, int) else at)
