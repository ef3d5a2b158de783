from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import enclosing, erase, find, is_defined_in, move_to_end, users, walk
from choreo_dialect.types import is_float

from ..analysis.strides import is_variable
from ..base import FunctionPass
from ..context import tuning

_KIND = {"gt": "max", "ge": "max", "lt": "min", "le": "min"}


class Extreme(NamedTuple):
    """`if (value > variable) variable = value;`, or the same with `?:` or another comparison."""

    variable: SSAValue
    value: SSAValue
    kind: str
    statement: Operation


class RecognizeExtremes(FunctionPass):
    """Write a loop's `if (x > m) m = x;` with `max`, which can be split into lanes.

    The two differ only in the sign of a zero, and if `m` starts as NaN. In those cases the loop
    runs again as it was written.
    """

    name = "choreo-recognize-extremes"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for loop in find(function, ops.ForOp):
            if (
                loop.constant_trips or tuning().fewest_extreme_trips
            ) < tuning().fewest_extreme_trips or not (found := _match(loop)):
                continue
            variable, value, kind, statement = found
            self.remark(diagnostics, statement, f"a comparison is a `{kind}`")
            start = builder.before(loop).load(variable)
            original = loop.clone()
            builder.before(statement).store(
                variable, (), builder.binary(kind, builder.load(variable), value)
            )
            erase(statement)
            zero = builder.after(loop).constant(0, value.type)
            is_zero = builder.compare("eq", builder.load(variable), zero)
            again = builder.branch(
                builder.binary("or", is_zero, builder.compare("ne", start, start))
            )
            builder.at_end(again.then.block).store(variable, (), start)
            move_to_end(original, again.then.block)
            _drop_unused(loop)


def _drop_unused(loop: ops.ForOp) -> None:
    for op in reversed(list(loop.block.ops)):
        if op.results and not op.results[0].uses:
            erase(op)


def _match(loop: ops.ForOp) -> Extreme | None:
    inside = walk(loop)[1:]
    harmless = ops.PureOp | ops.LoadOp | ops.IfOp | ops.ResultOp
    match [op for op in inside if not isinstance(op, harmless)]:
        case [ops.StoreOp() as store] if is_variable(store) and is_float(store.value.type):
            variable, statement = store.view, enclosing(store, (ops.IfOp, ops.ForOp))
        case _:
            return None
    if statement is loop and isinstance(choice := store.value.owner, ops.IfOp | ops.ChooseOp):
        statement, condition = store, choice.condition
        taken, kept = choice.outcomes if isinstance(choice, ops.IfOp) else choice.operands[1:]
        if not _loads(kept, variable, loop):
            return None
    elif isinstance(statement, ops.IfOp) and store.parent is statement.then.block:
        condition, taken = statement.condition, store.value
    else:
        return None
    compare = condition.owner
    if statement is not loop.block.last_op or not isinstance(compare, ops.CompareOp):
        return None
    kind, (value, held) = _KIND.get(compare.kind.data), compare.operands
    if kind and _loads(value, variable, loop):
        kind, value, held = "min" if kind == "max" else "max", held, value
    # Any further use of the variable could make the values depend on the order.
    uses = [o for op in find(loop, ops.LoadOp) if op.view is variable for o in users(op.result)]
    if len(uses) != 1 + (statement is store):
        return None
    if not kind or not _loads(held, variable, loop) or not _are_equal(value, taken, loop):
        return None
    return None if is_defined_in(variable, loop) else Extreme(variable, value, kind, statement)


def _element(value: SSAValue, loop: ops.ForOp) -> tuple[SSAValue, ...]:
    """What `value` is a load of. One before the loop does not count: it may be out of date."""
    op = value.owner
    return tuple(op.operands) if isinstance(op, ops.LoadOp) and is_defined_in(value, loop) else ()


def _loads(value: SSAValue, variable: SSAValue, loop: ops.ForOp) -> bool:
    return _element(value, loop) == (variable,)


def _are_equal(a: SSAValue, b: SSAValue, loop: ops.ForOp) -> bool:
    return a is b or _element(a, loop) == _element(b, loop) != ()
