"""The base class of passes."""

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics, active_diagnostics
from choreo_dialect.module import functions
from choreo_dialect.provenance import location_of


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Runs on each function in turn. The fields of a dataclass subclass are its options."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with active_diagnostics() as diagnostics:
            for function in functions(op):
                self.run(function, diagnostics)

    @abstractmethod
    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None: ...

    def remark(self, diagnostics: Diagnostics, op: Operation, message: str) -> None:
        diagnostics.remark(location_of(op), self.name, message)
