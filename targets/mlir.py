"""Upstream MLIR, for the user's own passes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .base import Choices, Target, Toolchain
from .cpu import Cpu

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from choreo_dialect.ops import FuncOp


class Mlir(Target):
    name = "mlir"
    title = "MLIR"
    flag = "--to-mlir"
    optimizations = ()
    """None, so that every buffer, copy and loop of the source can be found in the output."""
    lowerings = (
        "screen-for-mlir",
        "lower-futures",
        "split-barriers",
        "legalize-views",
        "legalize-dma",
        "canonicalize",
        "cse",
    )
    needs_call_types = True
    can_build = False

    def __init__(self, *, whole_copies: bool = False) -> None:
        self.whole_copies = whole_copies

    @classmethod
    def chosen_by(cls, options: Choices) -> Self:
        return cls(whole_copies=options.whole_copies)

    @property
    def toolchain(self) -> Toolchain:
        """The toolchain for the file's host C++."""
        return Cpu().toolchain

    def has_lowered(self, function: FuncOp) -> bool:
        return False

    def print(self, module: ModuleOp) -> bytes:
        from ..lowering.mlir.printer import print_mlir

        return print_mlir(module, whole_copies=self.whole_copies)
