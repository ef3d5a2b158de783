"""Modules: their attributes, and what is verified beyond single ops."""

from collections.abc import Iterator

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException, VerifyException

from . import ops
from .attributes import Number, Texts
from .diagnostics import Diagnostics, Note
from .provenance import location_of, op_name
from .stated_types import verify_types
from .symbolic import Symbolic
from .traversal import blocks, walk
from .types import TYPES

VERSION = "choreo.version"
"""The format of saved IR. A module without it is taken to be current."""
CURRENT_VERSION = 2
MACROS = "choreo.macros"
"""The names of the host macros, which generated names must not collide with."""

_Fault = tuple[Operation, str]


def new_module(body: list[Operation]) -> ModuleOp:
    return ModuleOp(body, {VERSION: Number.of(CURRENT_VERSION)})


def functions(module: ModuleOp) -> Iterator[ops.FuncOp]:
    """The function definitions."""
    return (op for op in list(module.ops) if isinstance(op, ops.FuncOp) and not op.prototype)


def verify(module: ModuleOp, diagnostics: Diagnostics, cause: str = "") -> bool:
    """Report the first fault as a located error. xDSL checks neither scopes nor our structure."""
    version = module.attributes.get(VERSION, Number.of(CURRENT_VERSION))
    if not isinstance(version, Number) or version.value not in range(1, CURRENT_VERSION + 1):
        report_invalid(diagnostics, module, f"{VERSION} is no known format")
    elif not isinstance(module.attributes.get(MACROS, Texts(())), Texts):
        report_invalid(diagnostics, module, f"{MACROS} must be a list of texts")
    elif len(module.body.blocks) != 1:
        report_invalid(diagnostics, module, "a module has one block")
    elif fault := _first_fault(module):
        op, message = fault
        typed = f"the op's type is {_signature(op)}" if op.operands or op.results else ""
        report_invalid(diagnostics, op, f"{cause}{op_name(op)}: {message}", typed)
    else:
        return True
    return False


def report_invalid(diagnostics: Diagnostics, op: Operation, message: str, note: str = "") -> None:
    """Report invalid IR at its place in the IR text, with a note for the op's source location."""
    stated = location_of(op)
    at = diagnostics.in_ir.get(op) or diagnostics.in_ir.get(stated, stated)
    notes = [Note(at, note)] if note else []
    notes += [Note(stated, "the op comes from here")] if stated != at else []
    diagnostics.error(at, "invalid-ir", message, notes)


def require_analysable(module: ModuleOp, diagnostics: Diagnostics) -> None:
    """Reject ops of other dialects that have regions or return Choreo types.

    Our passes cannot follow such an op's control flow, nor tell what its results alias.
    """
    for op in (op for function in functions(module) for op in walk(function)):
        if op.dialect_name() != "choreo" and (obstacle := _obstacle_in(op)):
            message = f"Choreo's passes cannot analyse another dialect's op that {obstacle}"
            report_invalid(diagnostics, op, f"{op_name(op)}: {message}")
            diagnostics.raise_on_errors()


def _obstacle_in(op: Operation) -> str | None:
    if op.regions:
        return "has a region"
    if isinstance(op, ops.PureOp) and len(op.results) != 1:
        return "is a PureOp, but has not exactly one result"
    return next((f"gives a {type}" for type in op.result_types if isinstance(type, TYPES)), None)


def _signature(op: Operation) -> FunctionType:
    return FunctionType.from_lists(op.operand_types, op.result_types)


def _first_fault(module: ModuleOp) -> _Fault | None:
    visible: set[SSAValue] = set()
    meaning = Symbolic()

    def fault_in(block: Block, stage: ops.Stage) -> _Fault | None:
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        for op in block.ops:
            if fault := fault_of(op, stage):
                return fault
            visible.update(op.results)
            defined += op.results
        visible.difference_update(defined)
        return None

    def fault_of(op: Operation, stage: ops.Stage) -> _Fault | None:
        if op.parent_op() is module and not isinstance(op, ops.FuncOp | ops.HostOp):
            return _fault_outside_functions(op)
        if not visible.issuperset(op.operands):
            return op, "an operand is not defined above it"
        try:
            op.verify_()
            verify_types(op, meaning, stage)
        except VerifyException as error:
            return op, reason_of(error)
        inner = op.reached if isinstance(op, ops.FuncOp) else stage
        return next(filter(None, (fault_in(block, inner) for block in blocks(op))), None)

    return fault_in(module.body.block, ops.Stage.UNCHECKED)


def _fault_outside_functions(root: Operation) -> _Fault | None:
    """Verify a top-level op of another dialect with xDSL's own verifier."""
    for op in root.walk(region_first=True):
        if op.dialect_name() == "choreo":
            is_top = isinstance(op, ops.FuncOp | ops.HostOp)
            return op, f"it must stand {'in the module' if is_top else 'inside a function'}"
        try:
            op.verify(verify_nested_ops=False)
        except (DiagnosticException, ValueError) as error:
            return op, reason_of(error)
    return None


def reason_of(error: BaseException) -> str:
    """The last line of the error's message, as xDSL's messages may begin with lines of IR."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()
