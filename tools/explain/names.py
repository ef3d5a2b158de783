"""The inferred shape of each name."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from choreo_dialect import ops
from choreo_dialect.layout import shape_text
from choreo_dialect.provenance import declared_at, name_of
from choreo_dialect.traversal import users
from choreo_dialect.types import (
    FUTURE,
    BoundedType,
    DimsType,
    MdspanType,
    element_type,
    is_integer,
    is_spanned,
    scalar,
    size_in_bytes,
    spanned,
)

from ...passes.analysis.future_pools import declared_futures
from .amounts import bytes_text
from .declarations import Declaration
from .sizes import SizedFlow


class Name(NamedTuple):
    line: int
    name: str
    kind: str
    shape: str
    size: str = ""


def element_name(value: SSAValue) -> str:
    info = scalar(element_type(value) if is_spanned(value.type) else value.type)
    return info.name if info else "C++ type"


def buffer_label(root: SSAValue) -> str:
    if name := name_of(root):
        return name
    if isinstance(root, BlockArgument):
        return f"(parameter {root.index + 1})"
    return f"(line {declared_at(root).line})"


def _memory(flow: SizedFlow, view: SSAValue) -> tuple[str, str]:
    layout, storage = flow.layout(view), spanned(view).storage
    size = bytes_text(layout.count * size_in_bytes(element_type(view)))
    return f"{storage} {element_name(view)} {shape_text(layout.sizes)}", size


def _describe(flow: SizedFlow, value: SSAValue) -> tuple[str, ...]:
    parent = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if is_spanned(value.type):
        if not value.type.data.rank:
            return "variable", element_name(value)
        if isinstance(value.owner, ops.FragmentOp):
            return "fragment", *_memory(flow, value)
        is_buffer = isinstance(value.owner, ops.AllocOp)
        return "parameter" if parent else "buffer" if is_buffer else "view", *_memory(flow, value)
    if isinstance(event := value.owner, ops.EventOp):
        return "event", f"{event.length} slot{'s' * (event.length > 1)}" + ", ready" * bool(
            event.ready
        )
    if value.type == FUTURE:
        if any(isinstance(user, ops.MmaOp) for user in users(value)):
            return "future", "a product"
        copies = flow.aliases.pools[declared_futures(value)[0]].copies
        return ("future", *_memory(flow, copies[0].destination)) if copies else ("future", "empty")
    if isinstance(value.type, MdspanType):
        return "shape", shape_text(flow.components(value))
    if isinstance(value.type, DimsType):
        return "tuple", f"{{{', '.join(map(str, flow.components(value)))}}}"
    text = element_name(value)
    if is_integer(value.type):
        poly = flow.poly(value)
        if flow.is_static(poly) and str(poly) != name_of(value):
            text += f" = {poly}"
    return "parameter" if parent else "scalar", text


def describe_names(flow: SizedFlow, declarations: Sequence[Declaration]) -> list[Name]:
    def describe(values: Sequence[SSAValue]) -> tuple[str, ...]:
        if not isinstance(values[0].type, BoundedType):
            return _describe(flow, values[0])
        bounds = [flow.components(value)[1] for value in values]
        return "bounded", f"below {shape_text(bounds) if len(bounds) > 1 else bounds[0]}"

    return [Name(line, name, *describe(values)) for line, name, values in declarations]
