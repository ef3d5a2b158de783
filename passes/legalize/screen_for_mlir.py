from xdsl.ir import Attribute, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import users, walk
from choreo_dialect.types import (
    EVENT_SLOT,
    STREAM,
    EventType,
    ForeignType,
    is_float,
    is_spanned,
    scalar,
    size_in_bytes,
)

from ..base import FunctionPass


class ScreenForMlir(FunctionPass):
    """Report what cannot be lowered to upstream MLIR.

    That is the accelerator language, and values whose type only C++ knows. Such a result of a call
    is fine if it is only converted to one type, and a C++ cast or literal if it is only an argument
    of calls.
    """

    name = "choreo-screen-for-mlir"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        program = walk(function)[1:]
        values = [(location_of(argument), argument) for argument in function.block.args]
        values += [(location_of(op), result) for op in program for result in op.results]
        features = {"a strided argument": location_of(function)} if function.strides else {}
        for at, value in values:
            if feature := _accelerator_feature(value.type):
                features.setdefault(feature, at)
        for feature, at in features.items():
            diagnostics.error(at, "unsupported", f"{feature} cannot be lowered to MLIR")
        for op in program:
            if op.results and (use := _untyped_use(op, op.results[0])):
                what = f"the result of `{op.callee.data}`" if isinstance(op, ops.CallOp) else "this"
                message = f"only C++ knows the type of {what}, and MLIR needs it"
                fix = "convert the call at once, as in `__to<f32>(call k())`"
                fix = fix if isinstance(op, ops.CallOp) else "use a type of Choreo's"
                note = Note(location_of(use), "the value is used here")
                diagnostics.error(location_of(op), "unsupported", f"{message}; {fix}", [note])


def _accelerator_feature(type: Attribute) -> str | None:
    if is_spanned(type):
        is_fragment = type.data.storage == "frag"
        return "fragments and `mma`" if is_fragment else _accelerator_feature(type.data.element)
    if isinstance(type, EventType) or type == EVENT_SLOT:
        return "events"
    if is_float(type) and size_in_bytes(type) == 1:
        return "8-bit floats"
    return "streams" if type == STREAM else None


def _untyped_use(op: Operation, value: SSAValue) -> Operation | None:
    """A user that needs to know the type. Every foreign value comes from one of these ops."""
    if not isinstance(value.type, ForeignType):
        return None
    uses = users(value)
    if isinstance(op, ops.HostCastOp | ops.HostLiteralOp):
        return next((use for use in uses if not isinstance(use, ops.CallOp | ops.HostCastOp)), None)
    if not isinstance(op, ops.CallOp):
        return None
    casts = [use for use in uses if isinstance(use, ops.CastOp) and scalar(use.result.type)]
    alike = [cast for cast in casts if cast.result.type == casts[0].result.type]
    return next((use for use in uses if use not in alike), None)
