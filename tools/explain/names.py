"""The inferred shape of each name, read from the IR as the frontend made it."""

from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from choreo_dialect import ops
from choreo_dialect.layout import shape_text
from choreo_dialect.provenance import declared_at, name_of
from choreo_dialect.traversal import blocks, users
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

from ...passes.analysis.futures import declared_futures
from .amounts import bytes_text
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


def _is_declaration(value: SSAValue) -> bool:
    """Constants, loop counters and the data of futures carry names that are declared elsewhere."""
    op = value.owner
    if isinstance(value, BlockArgument):
        return not isinstance(value.block.parent_op(), ops.ForeachOp)
    if isinstance(op, ops.AllocOp):
        futures = (dma.future for dma in users(value) if isinstance(dma, ops.DmaOp))
        return not any(future and name_of(future) == name_of(value) for future in futures)
    return not isinstance(op, ops.ConstantOp | ops.FutureDataOp)


def _memory(flow: SizedFlow, view: SSAValue) -> tuple[str, str]:
    layout, storage = flow.layout(view), spanned(view).storage
    size = bytes_text(layout.count * size_in_bytes(element_type(view)))
    return f"{storage} {element_name(view)} {shape_text(layout.sizes)}", size


def _describe(flow: SizedFlow, value: SSAValue) -> tuple[str, ...]:
    parent = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if is_spanned(value.type):
        if not value.type.data.rank:
            return "variable", element_name(value)
        is_buffer = isinstance(value.owner, ops.AllocOp)
        return "parameter" if parent else "buffer" if is_buffer else "view", *_memory(flow, value)
    if value.type == FUTURE:
        copies = flow.aliases.pools[declared_futures(value)[0]].copies
        return ("future", *_memory(flow, copies[0].destination)) if copies else ("future", "empty")
    if isinstance(value.type, MdspanType):
        return "shape", shape_text(flow.components(value))
    if isinstance(value.type, DimsType):
        return "tuple", f"{{{', '.join(map(str, flow.components(value)))}}}"
    if isinstance(value.type, BoundedType):
        return "bounded", f"below {flow.components(value)[1]}"
    if isinstance(parent, ops.ParallelOp):
        return "parallel", f"below {flow.poly(parent.counts[parent.block.args.index(value)])}"
    text = element_name(value)
    if is_integer(value.type):
        poly = flow.poly(value)
        if flow.is_static(poly) and str(poly) != name_of(value):
            text += f" = {poly}"
    return "parameter" if parent else "scalar", text


def describe_names(flow: SizedFlow) -> list[Name]:
    values = (
        value
        for op in flow.structure.program
        for value in (*op.results, *(a for block in blocks(op) for a in block.args))
    )
    names = (
        Name(declared_at(value).line, name, *_describe(flow, value))
        for value in values
        if (name := name_of(value)) and _is_declaration(value)
    )
    return list(dict.fromkeys(names))
