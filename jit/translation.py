"""Source to C++ with an entry point for each function. Only a cache miss imports this module."""

import os
from collections.abc import Callable

from xdsl.ir import Attribute, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from choreo_dialect import ops
from choreo_dialect.attributes import Text
from choreo_dialect.provenance import name_of
from choreo_dialect.traversal import find, walk
from choreo_dialect.types import STREAM, is_spanned, scalar

from ..passes.analysis.accesses import accesses_by_root
from ..passes.analysis.alias import Aliases
from ..tools.driver import Compilation, with_deep_stack
from ..tools.ir_text import print_ir
from ..tools.options import Options
from .signatures import ENTRY, SCOPE, Manifest, Parameter, Signature, Type

_HEADER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "entry.h")


def translate(data: bytes, name: str, options: Options) -> tuple[bytes, str]:
    """The C++ of a library, and its encoded manifest."""

    def work() -> tuple[bytes, str]:
        compilation = Compilation(data, name, options)
        module = compilation.module
        functions = [op for op in module.ops if isinstance(op, ops.FuncOp) and not op.prototype]
        # Read before the passes run, so that what a call refuses does not depend on them.
        signatures = [_signature(function) for function in functions]
        for number, function in enumerate(functions):
            text = _entry(number, signatures[number])
            Rewriter.insert_op(_host(text, function), InsertPoint.after(function))
        include = _host(f'#include "{_HEADER}"\n', module)
        Rewriter.insert_op(include, InsertPoint.at_start(module.body.block))
        return compilation.translate(), Manifest(signatures, compilation.report()).encode()

    return with_deep_stack(work)


def imported_ir(compilation: Compilation) -> str:
    return print_ir(compilation.module)


def lowered_ir(compilation: Compilation) -> str:
    compilation.translate()
    return print_ir(compilation.module)


def cpp(compilation: Compilation) -> str:
    return compilation.translate().decode(errors="surrogateescape")


def text_of(stage: Callable[[Compilation], str], data: bytes, name: str, options: Options) -> str:
    return with_deep_stack(lambda: stage(Compilation(data, name, options)))


def _host(text: str, beside: Operation) -> ops.HostOp:
    properties = {"text": Text(text.encode(errors="surrogateescape"))}
    return ops.HostOp.create(properties=properties, location=beside.location)


def _type(type: Attribute | None) -> Type:
    if type is None:
        return Type("void")
    if is_spanned(type):
        return Type(_type(type.data.element).element, type.data.dims)
    if type == STREAM:
        return Type("stream")
    return Type(info.name if (info := scalar(type)) else "auto")


def _signature(function: ops.FuncOp) -> Signature:
    """In IR that is already lowered, views cannot be traced, so every buffer counts as written."""
    program, is_lowered = walk(function), function.reached is ops.Stage.LOWERED
    accesses = {} if is_lowered else accesses_by_root(program, Aliases(function, program))
    parameters = tuple(
        Parameter(
            name_of(argument),
            _type(argument.type),
            is_lowered or any(access.writes for access in accesses.get(argument, ())),
        )
        for argument in function.block.args
    )
    prints = bool(find(function, ops.PrintOp))
    return Signature(function.sym_name.data, parameters, _type(function.result_type), prints)


def _entry(number: int, signature: Signature) -> str:
    """It follows the function, so that it sees one that is static or in any namespace."""
    arguments: list[str] = []
    for position, (_, (element, dims), _) in enumerate(signature.parameters):
        type = element if element == "bool" else f"::choreo::{element}"
        type = "::choreo::detail::stream" if element == "stream" else type
        reader = f"co_jit_view<{type}, {len(dims)}>" if dims else f"co_jit_scalar<{type}>"
        arguments.append(f"::{reader}(co_in[{position}])")
    return (
        f"CHOREO_JIT_EXPORT void {ENTRY.format(number)}"
        "([[maybe_unused]] const ::co_jit_value* co_in, ::co_jit_result* co_out) { "
        f"::co_jit_run(*co_out, [&] {{ return ({signature.name})({', '.join(arguments)}); }}); }} "
        f"CHOREO_JIT_EXPORT const char* {SCOPE.format(number)}() "
        "{ return __PRETTY_FUNCTION__; }\n"
    )
