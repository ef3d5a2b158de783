"""Why an innermost loop cannot be vectorized, and what its author can do about it."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.provenance import view_name
from choreo_dialect.traversal import is_defined_in
from choreo_dialect.types import F64, element_type, is_float, is_integer

from .accesses import buffer_name
from .flow import Flow
from .loop_dependence import carried_dependence
from .reductions import reductions_of
from .strides import WIDEST_PIXEL, Element, address, is_variable, stride_in

_IN_THE_C_LIBRARY = ("tan", "asin", "acos", "atan", "atan2", "pow")
_INSTRUCTIONS = ("sqrt", "rsqrt", "rcp", "abs", "sign", "fma", "ceil", "floor", "isfinite")


def obstacle_to_vectors(flow: Flow, loop: ops.ForOp) -> str | None:
    inside = flow.structure.inside(loop)
    for find_obstacle in (_effect, _slow_arithmetic, _scattered_access):
        if found := next(filter(None, (find_obstacle(flow, loop, op) for op in inside)), None):
            return found
    reductions = reductions_of(loop)
    if reason := carried_dependence(flow, loop, [each.variable for each in reductions]):
        return f"{reason}; if they need not, write to another buffer, or make it `parallel`"
    for variable, kind in reductions:
        if kind == "add" and is_float(element_type(variable)):
            advice = "add `: vectorize` to the loop, or build with --fast-math"
            return f"the sum `{buffer_name(variable)}` must keep its order; {advice}"
    return None


def _effect(flow: Flow, loop: ops.ForOp, op: Operation) -> str | None:
    match op:
        case ops.CallOp():
            return f"it calls `{op.callee.data}` for each element; pass a whole tile instead"
        case ops.CheckOp():
            advice = "clamp the value, or build with --runtime-check=entry"
            return f"each iteration is checked for [{op.code.data}]; {advice}"
        case ops.BreakOp() | ops.ReturnOp():
            return "an iteration may end the loop; put the limit in its bound"
        case ops.AtomicOp():
            return "each iteration is atomic; sum into a scalar, and update once after the loop"
        case _:
            return None


def _slow_arithmetic(flow: Flow, loop: ops.ForOp, op: Operation) -> str | None:
    if isinstance(op, ops.MathOp) and not is_integer(op.inputs[0].type):
        kind = op.kind.data
        is_product = kind == "pow" and ops.constant_of(op.inputs[1]) in (2, 3, 4)
        if kind in _IN_THE_C_LIBRARY and not is_product:
            return f"`__{kind}` calls the C library for each element"
        if op.result.type == F64 and kind not in _INSTRUCTIONS and not is_product:
            return f"`__{kind}` of an f64 calls the C library for each element; f32 would not"
    is_division = isinstance(op, ops.BinaryOp) and op.divides_integers and not op.is_speculatable
    if is_division and any(is_defined_in(value, loop) for value in op.operands):
        return "it divides integers by a run-time value; loop over the quotient and the remainder"
    return None


def _scattered_access(flow: Flow, loop: ops.ForOp, op: Operation) -> str | None:
    if not isinstance(op, Element) or is_variable(op):
        return None
    name, stride = view_name(flow.layout(op.view).base), stride_in(flow, op, loop)
    if stride is None:
        if not flow.varies([address(flow, op)], loop):
            return None
        return f"each element of {name} has an index of its own, and is moved by itself"
    if stride.constant is not None and abs(stride.constant) <= WIDEST_PIXEL:
        return None
    advice = "let the innermost loop run along its last dimension"
    return f"the elements of {name} are {stride} apart; {advice}"
