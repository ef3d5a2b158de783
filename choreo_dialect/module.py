"""Modules: their attributes, and what is verified beyond single ops."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from . import ops
from .attributes import Number, Texts
from .diagnostics import Diagnostics
from .provenance import location_of
from .stated_types import verify_types
from .symbolic import Symbolic
from .traversal import blocks
from .types import scalar

VERSION = "choreo.version"
"""The format of saved IR. A module without it is taken to be current."""
CURRENT_VERSION = 2
MACROS = "choreo.macros"
"""The names of the host macros, which generated code must not fall foul of."""


def new_module(body: list[Operation]) -> ModuleOp:
    return ModuleOp(body, {VERSION: Number.of(CURRENT_VERSION)})


def functions(module: ModuleOp) -> Iterator[ops.FuncOp]:
    """The function definitions."""
    return (op for op in list(module.ops) if isinstance(op, ops.FuncOp) and not op.prototype)


def verify(module: ModuleOp, diagnostics: Diagnostics) -> None:
    """Report the first fault as a located error. xDSL checks neither scopes nor our structure."""
    visible: set[SSAValue] = set()
    meaning = Symbolic()

    def fault_in(block: Block, stage: ops.Stage) -> tuple[Operation, str] | None:
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        for op in block.ops:
            if not isinstance(op, ops.ChoreoOp) and (fault := _unfit_for_choreo(op)):
                return op, fault
            if block.parent_op() is module and not isinstance(op, ops.FuncOp | ops.HostOp):
                return op, "it must stand inside a function"
            if not visible.issuperset(op.operands):
                return op, "an operand is not defined above it"
            try:
                op.verify_()
                verify_types(op, meaning, stage)
            except VerifyException as error:
                return op, str(error).strip().splitlines()[-1]
            inner = op.reached if isinstance(op, ops.FuncOp) else stage
            if fault := next(filter(None, (fault_in(b, inner) for b in blocks(op))), None):
                return fault
            visible.update(op.results)
            defined += op.results
        visible.difference_update(defined)
        return None

    version = module.attributes.get(VERSION, Number.of(CURRENT_VERSION))
    if not isinstance(version, Number) or version.value not in range(1, CURRENT_VERSION + 1):
        diagnostics.error(location_of(module), "invalid-ir", f"{VERSION} is no known format")
    elif not isinstance(module.attributes.get(MACROS, Texts(())), Texts):
        diagnostics.error(location_of(module), "invalid-ir", f"{MACROS} must be a list of texts")
    elif len(module.body.blocks) != 1:
        diagnostics.error(location_of(module), "invalid-ir", "a module has one block")
    elif fault := fault_in(module.body.block, ops.Stage.UNCHECKED):
        diagnostics.error(location_of(fault[0]), "invalid-ir", f"{fault[0].name}: {fault[1]}")


def _unfit_for_choreo(op: Operation) -> str | None:
    """The passes take another dialect's op as one that may do anything to its operands."""
    if op.dialect_name() == "builtin":
        return "this is not a Choreo op"
    if op.regions or not all(scalar(type) for type in op.result_types):
        return "an op of another dialect may only give scalars, and can have no region"
    return None
