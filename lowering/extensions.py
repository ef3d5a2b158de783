"""The ops of other dialects, which print themselves with `to_cpp`."""

from __future__ import annotations

from textwrap import dedent
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from choreo_dialect.traversal import walk
from choreo_dialect.types import spanned

from .names import IDENTIFIER

if TYPE_CHECKING:
    from .expressions import Expressions


def preambles(module: ModuleOp) -> str:
    texts = dict.fromkeys(getattr(op, "CPP_PREAMBLE", "") for op in walk(module))
    return "".join(dedent(text).strip() + "\n" for text in texts if text)


class Operands:
    """The `Code` that an op's `to_cpp` gets."""

    def __init__(self, printer: Expressions) -> None:
        self._printer, self.is_device = printer, printer.IS_DEVICE
        self.names: set[str] = set()
        """The identifiers in the texts that it has given."""

    def value(self, value: SSAValue) -> str:
        return self._noted(self._printer.value(value).atom)

    def sizes(self, view: SSAValue) -> list[str]:
        return self._geometry(view, "sizes")

    def strides(self, view: SSAValue) -> list[str]:
        return self._geometry(view, "strides")

    def count(self, view: SSAValue) -> str:
        sizes = self.sizes(view) or ["1"]
        return f"({' * '.join(sizes)})" if len(sizes) > 1 else sizes[0]

    def type(self, type: Attribute) -> str:
        return self._noted(self._printer.type(type))

    def _geometry(self, view: SSAValue, field: str) -> list[str]:
        values = self._printer.geometry(view, field) if spanned(view).rank else ()
        return list(map(self.value, values))

    def _noted(self, text: str) -> str:
        self.names.update(IDENTIFIER.findall(text))
        return text
