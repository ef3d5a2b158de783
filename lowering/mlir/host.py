"""The C++ that goes with a module: the file's own, joined to MLIR's C interface both ways."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument

from choreo_dialect import ops
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.traversal import find
from choreo_dialect.types import ForeignType, is_spanned

from ..cpu.printer import public_type, result_spelling
from ..host_names import stand_in_preamble
from ..names import IDENTIFIER, quoted
from ..translation_unit import Printed, host_text, print_unit
from ..writer import line_directive
from .interface import Interface, Passed, spelled
from .types import Memref

_RUNTIME = "::choreo::detail::"


def print_host(module: ModuleOp) -> bytes:
    """The module must have been through the MLIR pipeline."""
    interface = Interface(module)
    entries = (
        f'extern "C" void _mlir_ciface_{s.symbol}();\n' for s in interface.functions.values()
    )
    preamble = f'#include "choreo/mlir.h"\n{"".join(entries)}'
    preamble += stand_in_preamble(host_text(module))
    return print_unit(module, "choreo.h", lambda op, _: _function(op, interface), preamble)


def _function(function: ops.FuncOp, interface: Interface) -> Printed:
    """A function that calls MLIR's, and then those that MLIR's calls."""
    parameters = map(_parameter, function.block.args)
    name, result = function.sym_name.data, result_spelling(function, "spanned_data")
    lines = [line_directive(location_of(function)), f"{result} {name}({', '.join(parameters)})"]
    if function.prototype:
        return Printed("\n".join(lines) + ";", {name})
    lines[-1] += " {"
    signature = interface.functions[function]
    for argument, (type, _) in zip(function.block.args, signature.parameters, strict=True):
        if isinstance(type, Memref) and any(type.shape) and is_spanned(argument.type):
            declared = ", ".join(str(dim or "?") for dim in argument.type.data.dims)
            what = f"`{name_of(argument)}`" if name_of(argument) else "the argument"
            texts = (str(location_of(argument)), what, declared)
            spelling = ", ".join(quoted(text.encode(errors="replace")) for text in texts)
            extents = ", ".join(str(size or 0) for size in type.shape)
            lines.append(f"  {_RUNTIME}co_require({spelling}, co_{argument.index}, {{{extents}}});")
    arguments = [
        f"_mlir_ciface_{signature.symbol}",
        *(f"co_{a.index}" for a in function.block.args),
    ]
    returned = public_type(function.result_type, "spanned_data")
    lines += [f"  return {_RUNTIME}co_call_mlir<{returned}>({', '.join(arguments)});", "}"]
    calls = [call for call in find(function, ops.CallOp) if call in interface.first_calls]
    host_names = {name}
    for call in calls:
        lines += [line_directive(location_of(call)), _callee(call, interface)]
        host_names.update(IDENTIFIER.findall(spelled(call)))
    return Printed("\n".join(lines), host_names)


def _parameter(argument: BlockArgument) -> str:
    type = public_type(argument.type, "spanned_view")
    return (f"const {type}&" if is_spanned(argument.type) else type) + f" co_{argument.index}"


def _callee(call: ops.CallOp, interface: Interface) -> str:
    symbol, parameters, results = interface.callees[call]
    declared = ", ".join(f"{_c_type(p)} co_{n}" for n, p in enumerate(parameters))
    operands = [f"{_RUNTIME}co_from_mlir<{_cpp(p)}>(co_{n})" for n, p in enumerate(parameters)]
    text = spelled(call, operands)
    if not results:
        return f'extern "C" void _mlir_ciface_{symbol}({declared}) {{ {text}; }}'
    assert call.result is not None
    (result,) = results
    value = f"{_RUNTIME}co_declared<{_cpp(result)}>({text})"
    if isinstance(call.result.type, ForeignType):
        value = f"static_cast<{_cpp(result)}>({text})"
    header = f'extern "C" {_c_type(result)} _mlir_ciface_{symbol}({declared})'
    return f"{header} {{ return {_RUNTIME}co_to_mlir({value}); }}"


def _cpp(passed: Passed) -> str:
    return public_type(passed.scalar, "")


def _c_type(passed: Passed) -> str:
    if isinstance(passed.type, Memref):
        return f"const {_RUNTIME}co_memref<{_cpp(passed)}>*"
    return f"{_RUNTIME}co_passed<{_cpp(passed)}>"
