"""Names for the values that the source does not name, made from those of their neighbours."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.provenance import name_of
from choreo_dialect.traversal import users
from choreo_dialect.types import BOOL

_FURTHEST_NEIGHBOUR = 6
_RESULT_WORDS = {
    "add": "plus",
    "sub": "minus",
    "mul": "scaled",
    "div": "quotient",
    "cdiv": "tiles",
    "rem": "remainder",
    **dict.fromkeys(("and", "or", "xor"), "bits"),
    **dict.fromkeys(("shl", "shr"), "shifted"),
}


def derived_name(value: SSAValue) -> str | None:
    """Such as `x.extent1`, `x.offset`, `i.end` or `step.remainder`."""
    op = value.owner
    if isinstance(op, ops.ExtentOp):
        return _joined(op.source, f"extent{op.axis}")
    if isinstance(op, ops.LoadOp):
        return _joined(op.view, "element" if op.indices else "value")
    if isinstance(op, ops.ViewOp):
        return _joined(op.parent_view, "tile")
    # The order of a value's uses depends on the IR's history, and the printed code must not.
    return min(filter(None, _roles(value)), default=None) or _by_operation(value)


def _roles(value: SSAValue) -> Iterator[str | None]:
    for user in users(value):
        match user:
            case ops.CastOp():
                yield from _roles(user.result)
            case ops.StridedOp() if value is user.offset:
                yield _joined(user.source, "offset")
            case ops.StridedOp():
                yield _joined(user.source, "stride" if value in user.strides else "size")
            case ops.ForOp() if value is user.high or value is user.low:
                yield _joined(user.variable, "end" if value is user.high else "begin")
            case ops.ElementOp() if value in user.indices:
                yield _joined(user.view, "index")
            case ops.StoreOp():
                yield _joined(user.view, "new")
            case ops.AllocOp():
                yield _joined(user.result, "size")
            case _:
                pass


def _by_operation(value: SSAValue) -> str | None:
    match op := value.owner:
        case ops.CompareOp() | ops.BinaryOp() | ops.UnaryOp() if value.type == BOOL:
            return _joined(value, "test")
        case ops.BinaryOp() | ops.UnaryOp() | ops.MathOp():
            return _joined(value, _RESULT_WORDS.get(op.kind.data, op.kind.data))
        case ops.CallOp():
            return op.callee.data.rpartition("::")[2] + ".result"
        case Operation():
            return _joined(value, op.name.rpartition(".")[2])
        case _:
            return None


def _joined(value: SSAValue, word: str) -> str | None:
    name = _nearest_name(value)
    return name and f"{name}.{word}"


def _nearest_name(value: SSAValue) -> str | None:
    """Its own, or that of the closest value that it is computed from."""
    level = [value]
    for _ in range(_FURTHEST_NEIGHBOUR + 1):
        level = [each for each in level if ops.constant_of(each) is None]
        if name := next(filter(None, map(name_of, level)), None):
            return name
        owners = (each.owner for each in level if isinstance(each.owner, Operation))
        level = list(dict.fromkeys(operand for op in owners for operand in op.operands))
    return None
