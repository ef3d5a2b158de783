"""An example of each op for the reference, cut out of the samples of the IR's format."""

from functools import cache
from pathlib import Path
from textwrap import dedent

from choreo.tools.ir_text import parse_ir, print_ir
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.module import verify
from choreo_dialect.traversal import ancestors, walk

SAMPLES = Path(__file__).parents[1] / "tests" / "filecheck" / "dialect"


@cache
def _samples() -> list[Operation]:
    paths = sorted(SAMPLES.glob("version_*.mlir"))
    modules = (parse_ir(path.read_bytes(), path.name, Diagnostics()) for path in paths)
    return [op for module in modules for op in walk(module)[1:]]


def example(name: str) -> str:
    """Valid IR that has the sample of the op with the most clauses, and only what that needs."""
    uses = (op for op in _samples() if op.name == name)
    sample = max(uses, key=_merit)
    module = _reduced(sample, to_slice=True) or _reduced(sample, to_slice=False)
    assert module, f"the sample of {name} is not valid"
    return dedent("\n".join(print_ir(module, locations=False).splitlines()[1:-1]))


def _merit(op: Operation) -> tuple[int, ...]:
    return len(op.properties), -len(list(ancestors(op))), len(op.operands)


def _reduced(sample: Operation, to_slice: bool) -> ModuleOp | None:
    """An op may need more than its operands, which only trying each removal finds out."""
    top = next(op for op in (sample, *ancestors(sample)) if isinstance(op.parent_op(), ModuleOp))
    module = ModuleOp([copy := top.clone()])
    wanted = walk(copy)[walk(top).index(sample)]
    kept = {wanted, *ancestors(wanted)}
    for op in reversed(walk(copy)):
        if op not in kept and not any(result.uses for result in op.results):
            block, following, operands = op.parent, op.next_op, tuple(op.operands)
            op.detach()
            op.operands = ()
            if to_slice or _is_valid(module):
                op.erase()
            else:
                op.operands = operands
                block.insert_op_before(op, following) if following else block.add_op(op)
    if isinstance(copy, ops.FuncOp) and copy is not wanted:
        _simplify_header(copy)
    return module if _is_valid(module) else None


def _simplify_header(function: ops.FuncOp) -> None:
    function.sym_name = StringAttr("f")
    function.on_device = function.stream_ordered = function.ran = function.proved = None
    if not any(isinstance(op, ops.ReturnOp) for op in walk(function)):
        function.result_type = None
    if not any(isinstance(op, ops.ParallelOp) and op.stream for op in walk(function)):
        for argument in [argument for argument in function.block.args if not argument.uses]:
            function.block.erase_arg(argument)


def _is_valid(module: ModuleOp) -> bool:
    return verify(module, Diagnostics())
