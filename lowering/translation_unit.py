"""A whole file: host text as it was, and each function kept apart from the host's macros."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from choreo_dialect import ops
from choreo_dialect.attributes import Texts
from choreo_dialect.module import MACROS, functions
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find

from .expressions import NotLegalized
from .extensions import preambles
from .host_names import own_name_macros
from .names import IDENTIFIER
from .writer import line_directive


class Printed(NamedTuple):
    """A function's text, and the identifiers in it that are the user's own."""

    text: str
    host_names: Collection[str]


def host_text(module: ModuleOp) -> str:
    """The C++ of the file, and a use of each function that its Choreo code calls."""
    texts = [op.text.data.decode(errors="replace") for op in find(module, ops.HostOp)]
    calls = (f"void({op.callee.data}());" for op in find(module, ops.CallOp))
    return "\n".join([*texts, "void co_uses() {", *calls, "}"])


def print_unit(
    module: ModuleOp,
    header: str,
    print_function: Callable[[ops.FuncOp, frozenset[str]], Printed],
    preamble: str = "",
) -> bytes:
    listed = module.attributes.get(MACROS)
    macros = frozenset(
        name.decode(errors="replace") for name in (listed.data if isinstance(listed, Texts) else ())
    )
    own = own_name_macros(host_text(module), (op.sym_name.data for op in functions(module)))
    parts = [f'{own}#include "{header}"\n{preamble}using namespace choreo;\n'.encode()]
    parts.append(b'#include "choreo/exact_floats.h"\n' + preambles(module).encode())
    for op in module.ops:
        if not parts[-1].endswith(b"\n"):
            parts.append(b"\n")
        if isinstance(op, ops.HostOp):
            parts += [f"{line_directive(location_of(op))}\n".encode(), op.text.data or b"\n"]
            continue
        if not isinstance(op, ops.FuncOp):
            raise NotLegalized(
                op, "stands outside the functions, where only choreo.host is printed"
            )
        text, host_names = print_function(op, macros)
        clashes = sorted(
            macros.intersection(IDENTIFIER.findall(_without_strings(text))).difference(host_names)
        )
        hide = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in clashes)
        restore = "".join(f'#pragma pop_macro("{name}")\n' for name in clashes)
        parts.append(f"{hide}{text}\n{restore}".encode(errors="surrogateescape"))
    return b"".join(parts)


def _without_strings(text: str) -> str:
    return re.sub(r'"(?:[^"\\\n]|\\.)*"', "", text)
