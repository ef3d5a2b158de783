"""Plug-ins and programs for the tests."""

IMPORTS = """
from dataclasses import dataclass
from xdsl.ir import Dialect
from xdsl.irdl import *
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from choreo.passes.base import FunctionPass
from choreo.targets import Cpu, Cuda, Target
from choreo.tools.plugins import Plugin
from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import erase, find, replace
"""

# A pass that must not run twice. It reads its amount from a module beside it, as late as it can.
BUMP = (
    IMPORTS
    + """
@dataclass(frozen=True)
class Bump(ModulePass):
    name = "bump"
    times: int = 1
    negate: bool = False

    def apply(self, ctx, module):
        from amounts import AMOUNT
        for op in find(module, ops.ConstantOp):
            if op.value.value >= 100:
                op.value = Number.of(op.value.value + AMOUNT * self.times * (-1) ** self.negate)
"""
)
HOOKED_BUMP = BUMP + 'PLUGIN = Plugin(passes=[Bump], add_passes=["bump before choreo-lower"])\n'
HUNDRED = "__co__ int f() { return 100; }\n"
MAIN = "int main() { std::cout << f(); }\n"
