"""Source to C++ with an entry point for each function. Only a cache miss imports this module."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from choreo_dialect import ops
from choreo_dialect.attributes import Text
from choreo_dialect.diagnostics import CompileError, Diagnostics, uses_of
from choreo_dialect.module import functions
from choreo_dialect.ops.base import UNIT, strides_of
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.strides import Strides
from choreo_dialect.traversal import erase, find, walk
from choreo_dialect.types import STREAM, is_spanned, scalar

from ..frontend import syntax
from ..lowering.names import IDENTIFIER
from ..lowering.translation_unit import host_text
from ..passes.analysis.accesses import accesses_by_root
from ..passes.analysis.alias import Aliases
from ..passes.analysis.strided_arguments import give_strides
from ..tools.driver import Compilation, with_deep_stack
from ..tools.ir_text import print_ir
from ..tools.options import Options
from .builds import Source
from .errors import Unsuitable
from .result_extents import result_extents
from .signatures import ENTRY, SCOPE, Manifest, Parameter, Signature, TemplateSignature, Type

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def translate(data: bytes, name: str, options: Options, instance: str = "") -> tuple[bytes, str]:
    """The C++ of a library, and its encoded manifest. For an `instance`, it has little else."""

    def work() -> tuple[bytes, str]:
        refusals: dict[int, str] = {}
        while True:
            library = _Library(Compilation(data, name, options), refusals)
            if instance:
                library.keep_only(instance)
            try:
                return library.translate()
            except CompileError as error:
                if not (blamed := library.blamed_for(error)):
                    raise
                refusals |= blamed

    return with_deep_stack(work)


def translate_variant(
    data: bytes,
    name: str,
    options: Options,
    number: int,
    strides: Sequence[Strides],
    variable: str | None,
) -> tuple[bytes, str]:
    """The C++ of a library with one function, for these strides; and the remarks, if wanted.

    `variable` is one of the file's C++, if it has any.
    """

    def work() -> tuple[bytes, str]:
        compilation = Compilation(data, name, options)
        function = _only_function(compilation, number)
        signature = _signature(function)

        def specialize() -> None:
            _give_strides(function, options, strides, variable)
            entry = _host(_entry(number, function, signature), function)
            Rewriter.insert_op(entry, InsertPoint.after(function))
            _include_entry_header(compilation)

        return compilation.translate(specialize), compilation.report() if options.remarks else ""

    return with_deep_stack(work)


def _only_function(compilation: Compilation, number: int) -> ops.FuncOp:
    """One function as Python calls it. Of the others, only those that C++ may call are kept."""
    module, in_cpp = compilation.module, _named_in_cpp(compilation.module)
    if compilation.options.is_for_gpu:
        function = _order_on_streams(compilation)[number]
    else:
        function = _for_python(list(functions(module))[number], in_cpp)
    for other in list(functions(module)):
        if other is not function and other.sym_name.data not in in_cpp:
            _keep_only_prototype(other)
    return function


def _give_strides(
    function: ops.FuncOp, options: Options, strides: Sequence[Strides], variable: str | None
) -> None:
    position, calls = next(n for n, each in enumerate(strides) if each), find(function, ops.CallOp)
    if options.target not in ("cpu", "cuda"):
        reason = f"the target {options.target} takes only dense arrays"
    elif function.reached > ops.Stage.CHECKED:
        reason = "the function's IR has been optimised for dense arrays"
    elif obstacle := give_strides(function, strides):
        position = obstacle.parameter.index
        reason = f"at {location_of(obstacle.op)} {obstacle.reason}"
    elif variable and calls:
        reason = (
            f"at {location_of(calls[0])} the function calls C++, whose variable `{variable}` "
            "a variant for these strides would not share"
        )
    else:
        return
    advice = "pass numpy.ascontiguousarray(..) or .contiguous() of it"
    raise Unsuitable(position, f"is not C-contiguous, and {reason}; {advice}")


class _Library:
    """A function that only the CUDA back end refuses is left out, so that the others still run."""

    def __init__(self, compilation: Compilation, refusals: dict[int, str]) -> None:
        self.compilation, self.module, self.refusals = compilation, compilation.module, refusals
        self.defined = list(functions(self.module))
        # Read before the passes run, so that what a call refuses does not depend on them.
        self.signatures = [_signature(function) for function in self.defined]
        self.is_for_gpu = compilation.options.is_for_gpu
        self.called = _order_on_streams(compilation) if self.is_for_gpu else self.defined
        self.dispensable: set[int] = set()
        self.owners = {
            (at := location_of(op), uses_of(at)): number
            for number, function in enumerate(self.defined if self.is_for_gpu else ())
            for op in walk(function)
        }

    def keep_only(self, symbol: str) -> None:
        """And what C++ may call."""
        kept = {symbol, *_named_in_cpp(self.module)}
        for number, function in enumerate(self.defined):
            if function.sym_name.data not in kept:
                self.refusals[number] = "it is left out of this instance's library"

    def translate(self) -> tuple[bytes, str]:
        text = self.compilation.translate(self._add_entries)
        refusals = [self.refusals.get(number, "") for number in range(len(self.defined))]
        imported = self.compilation.imported
        templates = list(map(_template_signature, imported.file.templates if imported else ()))
        manifest = Manifest(self.signatures, refusals, self.compilation.report(), templates)
        return text, manifest.encode()

    def blamed_for(self, error: CompileError) -> dict[int, str]:
        """The errors of each function that can be left out."""
        reports: dict[int, Diagnostics] = defaultdict(Diagnostics)
        for found in (each for each in error.diagnostics if each.severity == "error"):
            report = reports[self.owners.get((found.location, uses_of(found.location)), -1)]
            report.sources = self.compilation.diagnostics.sources
            report.extend([found])
        return {n: report.render() for n, report in reports.items() if n in self.dispensable}

    def _add_entries(self) -> None:
        for number, function in enumerate(self.called):
            signature = self.signatures[number]._replace(extents=result_extents(function))
            self.signatures[number] = signature
            text = _scope(number)
            if number in self.refusals:
                _keep_only_prototype(function)
            else:
                text += _entry(number, function, signature)
                if self.is_for_gpu and function is self.defined[number]:
                    self.dispensable.add(number)
            Rewriter.insert_op(_host(text, function), InsertPoint.after(function))
        _include_entry_header(self.compilation)


def _include_entry_header(compilation: Compilation) -> None:
    header = "device_entry.h" if compilation.options.is_for_gpu else "entry.h"
    include = _host(f'#include "{os.path.join(_FOLDER, header)}"\n', compilation.module)
    Rewriter.insert_op(include, InsertPoint.at_start(compilation.module.body.block))


def _named_in_cpp(module: ModuleOp) -> set[str]:
    prototypes = (op.sym_name.data for op in find(module, ops.FuncOp) if op.prototype)
    return {*IDENTIFIER.findall(host_text(module)), *prototypes}


def _for_python(usual: ops.FuncOp, in_cpp: set[str]) -> ops.FuncOp:
    """The function, to be changed for calls from Python; or a copy, if C++ may call it."""
    if usual.sym_name.data not in in_cpp:
        return usual
    function = usual.clone()
    function.sym_name = StringAttr(f"co_python_{usual.sym_name.data}")
    Rewriter.insert_op(function, InsertPoint.after(usual))
    return function


def _order_on_streams(compilation: Compilation) -> list[ops.FuncOp]:
    """Each function as Python calls it on a GPU."""
    in_cpp = _named_in_cpp(compilation.module)
    ordered = [_for_python(usual, in_cpp) for usual in list(functions(compilation.module))]
    for function in ordered:
        function.stream_ordered = UNIT
    compilation.run(["gpu-sink-indices"])
    return ordered


def _keep_only_prototype(function: ops.FuncOp) -> None:
    """The text before it may end in `static`, which needs a declaration."""
    function.prototype = UNIT
    for op in reversed(list(function.block.ops)):
        erase(op)


def imported_ir(compilation: Compilation) -> str:
    return print_ir(compilation.module)


def lowered_ir(compilation: Compilation) -> str:
    compilation.translate()
    return print_ir(compilation.module)


def cpp(compilation: Compilation) -> str:
    return compilation.translate().decode(errors="surrogateescape")


def cuda(compilation: Compilation) -> str:
    _order_on_streams(compilation)
    return cpp(compilation)


def text_of(stage: Callable[[Compilation], str], source: Source, options: Options) -> str:
    return with_deep_stack(lambda: stage(Compilation(source.data, source.name, options)))


def _host(text: str, beside: Operation) -> ops.HostOp:
    properties = {"text": Text(text.encode(errors="surrogateescape"))}
    return ops.HostOp.create(properties=properties, location=beside.location)


def _type(type: Attribute) -> Type:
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
    results = tuple(map(_type, function.returned_types))
    return Signature(function.sym_name.data, parameters, results, prints)


def _template_signature(template: syntax.Function) -> TemplateSignature:
    def word(node: syntax.Expr | None) -> str | None:
        return node.text if isinstance(node, syntax.Name) else None

    parameters = [
        (name, type, default.value if isinstance(default, syntax.Integer) else default)
        for name, type, default in template.template
    ]
    patterns = [
        (word(each.name), each.type.name.text, list(map(word, each.type.dims or ())))
        for each in template.parameters
    ]
    return TemplateSignature([*template.namespaces, template.name.text], parameters, patterns)


def _entry(number: int, function: ops.FuncOp, signature: Signature) -> str:
    """It follows the function, so that it sees one that is static or in any namespace."""
    arguments: list[str] = []
    for position, (_, (element, dims), _) in enumerate(signature.parameters):
        type = element if element == "bool" else f"::choreo::{element}"
        type = "::choreo::detail::stream" if element == "stream" else type
        view = "co_jit_strided_view" if strides_of(function.block.args[position]) else "co_jit_view"
        reader = f"{view}<{type}, {len(dims)}>" if dims else f"co_jit_scalar<{type}>"
        arguments.append(f"::{reader}(co_in[{position}])")
    run = "co_jit_enqueue(*co_out, *co_lender" if function.stream_ordered else "co_jit_run(*co_out"
    return (
        f"CHOREO_JIT_EXPORT void {ENTRY.format(number)}"
        "([[maybe_unused]] const ::co_jit_value* co_in, ::co_jit_result* co_out, "
        "[[maybe_unused]] ::choreo::detail::co_caller* co_lender) { "
        f"::{run}, [&] {{ return ({function.sym_name.data})({', '.join(arguments)}); }}); }}\n"
    )


def _scope(number: int) -> str:
    return (
        f"CHOREO_JIT_EXPORT const char* {SCOPE.format(number)}() {{ return __PRETTY_FUNCTION__; }} "
    )
