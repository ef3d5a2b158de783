"""Where ops came from: their source locations, and the user's names for their values."""

import re
from functools import lru_cache

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    IntAttr,
    NameLoc,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, BlockArgument, Operation, ParametrizedAttribute, SSAValue
from xdsl.utils.hints import isa

from .diagnostics import Location, Note, expanded_at, uses_of

_file = lru_cache(64)(StringAttr)
_number = lru_cache(4096)(IntAttr)


def location_attribute(at: Location) -> FileLineColLoc | CallSiteLoc:
    """`at` as an attribute. Each use of a helper becomes a call site, named by its note."""
    return _with_callers(at, uses_of(at))


def _with_callers(at: Location, uses: tuple[Note, ...]) -> FileLineColLoc | CallSiteLoc:
    return CallSiteLoc(_place_attribute(at), _caller(uses)) if uses else _place_attribute(at)


@lru_cache(256)
def _caller(uses: tuple[Note, ...]) -> NameLoc:
    return NameLoc(StringAttr(uses[0].message), _with_callers(uses[0].location, uses[1:]))


@lru_cache(256)
def _place_attribute(at: Location) -> FileLineColLoc:
    # An attribute must be UTF-8, which a file's name need not be.
    file = _file(at.file.encode(errors="replace").decode())
    return FileLineColLoc(file, _number(at.line), _number(at.column))


def place_in(at: Attribute) -> Location | None:
    """The first file position in a location attribute. For a call site, the callee's."""
    if isinstance(at, FileLineColLoc):
        return Location(at.filename.data, at.line.data, at.column.data)
    if isinstance(at, CallSiteLoc) and isinstance(at.caller, NameLoc):
        inner, use = place_in(at.callee), place_in(at.caller)
        if inner and use:
            return expanded_at(inner, (Note(use, at.caller.desc.data), *uses_of(use)))
    parts = at.parameters if isinstance(at, ParametrizedAttribute) else ()
    return next(filter(None, map(place_in, at.data if isa(at, ArrayAttr) else parts)), None)


def location_of(subject: Operation | BlockArgument) -> Location:
    """The location of `subject`, or else of the nearest op around it that has one."""
    if at := place_in(subject.location):
        return at
    parent = subject.parent_op() if isinstance(subject, Operation) else subject.block.parent_op()
    return location_of(parent) if parent else Location("<unknown>", 1, 1)


def declared_at(value: SSAValue) -> Location:
    owner = value.owner
    return location_of(
        owner if isinstance(owner, Operation) else owner.args[owner.args.index(value)]
    )


def op_name(op: Operation) -> str:
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def set_name(value: SSAValue, name: str) -> None:
    """Name `value`, escaping what xDSL would refuse (non-ASCII) or strip (a final `_1`)."""
    escaped = re.sub(r"[^A-Za-z0-9_.]", lambda match: f"${ord(match[0]):x}$", name)
    value.name_hint = escaped + "$" if re.search(r"_\d+$", escaped) else escaped


def name_of(value: SSAValue) -> str | None:
    if (hint := value.name_hint) is None or "$" not in hint:
        return hint
    return re.sub(r"\$([0-9a-f]{1,5})\$", lambda match: chr(int(match[1], 16)), hint).rstrip("$")


def view_name(view: SSAValue) -> str:
    """What a message calls a view."""
    prefix = ""
    while not name_of(view) and (parent := getattr(view.owner, "parent_view", None)):
        view, prefix = parent, "a view of "
    return prefix + (f"`{name}`" if (name := name_of(view)) else "a buffer")
