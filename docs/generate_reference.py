"""Writes docs/reference from the definitions of the dialect and the passes: `make reference`."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from choreo.passes import registry
from op_examples import example
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import TypeAttribute
from xdsl.irdl import (
    AnyAttr,
    AnyOf,
    BaseAttr,
    EqAttrConstraint,
    OptionalDef,
    RangeLengthConstraint,
    RangeOf,
    VariadicDef,
)

from choreo_dialect.attributes import ATTRIBUTES
from choreo_dialect.module import CURRENT_VERSION
from choreo_dialect.ops import Choreo, ChoreoOp, PureOp, RegionOp
from choreo_dialect.types import TYPES

FOLDER = Path(__file__).parent / "reference"
GENERATED = "<!-- Written by `make reference` from the docstrings. Edit those instead. -->"
SAVED_IR = f"""\
`choreo-translate --import-choreo` and `choreo-opt` print IR in MLIR's syntax, and every tool reads
it. Operand types are left out, as each value is defined above its uses. The module's
`choreo.version` is the format, now {CURRENT_VERSION}. A release reads every earlier format, and
refuses a later one by its number.

Each op's syntax is in the notation of MLIR's declarative assembly format: `$name` is a row of its
table, `%name` is an argument of its body, and `(..),*` is a list with commas. Each example is valid
by itself. A scalar is `i1`, a signed or unsigned integer such as `si32` or `ui8`, a float, or a
`!choreo.foreign`."""
_DIMS = "`!choreo.mdspan` or `!choreo.ituple`"
UNCONSTRAINED = {
    "choreo.call.arguments": "a scalar, a view, a pointer or a stream",
    "choreo.disjoint.more": "`!choreo.spanned` and `si64` in turn",
    "choreo.host_cast.input": "a scalar, a view or a pointer",
    "choreo.invalid.touched": "any",
    "choreo.return.value": "a scalar or `!choreo.spanned`",
    **dict.fromkeys(("choreo.component.source", "choreo.count.source"), _DIMS),
    **dict.fromkeys(("choreo.zip.lhs", "choreo.zip.rhs", "choreo.zip.result"), _DIMS),
    **dict.fromkeys(
        ("choreo.select.options", "choreo.select.result"), "`!choreo.spanned` or `!choreo.future`"
    ),
}
"""The operands and results that an op's verifier constrains, and not to scalars."""


def described(subject: object) -> str:
    return inspect.cleandoc(subject.__doc__ or "")


def flags(op: type[ChoreoOp]) -> list[str]:
    properties = op.get_irdl_definition().properties
    return [name for name, member in properties.items() if member.constr == BaseAttr(UnitAttr)]


def syntax(op: type[ChoreoOp]) -> str:
    body = " attr-dict-with-keyword $body" * issubclass(op, RegionOp)
    text = re.sub(r"` ` |`` |\^", "", f"`{op.name}` {op.SYNTAX}{body}")
    for name in flags(op):
        text = re.sub(rf"\((`\w+`) \${name}\)", r"\1", text)
    return textwrap.fill(
        " ".join(text.split()), 100, subsequent_indent="  ", break_on_hyphens=False
    )


def fields(op: type[ChoreoOp]) -> Iterator[str]:
    definition = op.get_irdl_definition()
    left_out = ("operandSegmentSizes", *flags(op))
    properties = [item for item in definition.properties.items() if item[0] not in left_out]
    rows = [
        f"| `{name}` | {kind}{multiplicity(member)} | "
        f"{allowed(member.constr) or UNCONSTRAINED.get(f'{op.name}.{name}', usual)} |"
        for kind, members, usual in (
            ("operand", definition.operands, "a scalar"),
            ("result", definition.results, "a scalar"),
            ("property", properties, "a type"),
        )
        for name, member in members
    ]
    yield "\n".join(["| Name | Is | Type |", "|---|---|---|", *rows]) if rows else ""
    if flags(op):
        yield f"Unit properties: {', '.join(f'`{name}`' for name in flags(op))}."


def allowed(constraint: object) -> str:
    """Empty if anything is."""
    match constraint:
        case RangeLengthConstraint():
            return allowed(constraint.constraint)
        case RangeOf():
            return allowed(constraint.constr)
        case AnyOf():
            return " or ".join(map(allowed, constraint.attr_constrs))
        case EqAttrConstraint():
            return f"`{constraint.attr}`"
        case BaseAttr(attr=kind) if kind.name.startswith("choreo."):
            return f"`{'!' if issubclass(kind, TypeAttribute) else '#'}{kind.name}`"
        case BaseAttr(attr=kind):
            return f"a {kind.name}"
        case _:
            return "" if isinstance(constraint, AnyAttr) else "an array"


def multiplicity(member: object) -> str:
    if isinstance(member, OptionalDef):
        return ", optional"
    return ", a list" if isinstance(member, VariadicDef) else ""


def dialect_page() -> Iterator[str]:
    yield from ("# The `choreo` dialect", GENERATED, SAVED_IR)
    for title, sigil, kinds in (("Types", "!", TYPES), ("Attributes", "#", ATTRIBUTES)):
        rows = (f"| `{sigil}{kind.name}` | {' '.join(described(kind).split())} |" for kind in kinds)
        yield from (f"## {title}", "\n".join(["| Name | Meaning |", "|---|---|", *rows]))
    ordered = sorted(Choreo.operations, key=lambda op: (op.__module__, op.name))
    for module, family in groupby(ordered, inspect.getmodule):
        yield from (f"## Ops in `{module.__name__.replace('.', '/')}.py`", described(module))
        for op in family:
            yield from (f"### `{op.name}`", described(op))
            yield "It is pure." * issubclass(op, PureOp)
            yield f"```text\n{syntax(op)}\n```"
            yield from fields(op)
            yield f"```mlir\n{example(op.name)}\n```"


def passes_page() -> Iterator[str]:
    yield from ("# Passes", GENERATED)
    yield "Run one or several with `choreo-opt FILE -p 'PASS,PASS{OPTION=VALUE}'`."
    rows = (
        f"| `{name}` | {', '.join(f'[{each}](#choreo-{each})' for each in passes)} |"
        for name, passes in registry.PIPELINES.items()
    )
    yield from ("## Pipelines", "\n".join(["| Name | Passes, in order |", "|---|---|", *rows]))
    yield "## Each pass"
    for name, load in sorted(registry.PASSES.items()):
        yield from (f"### `{name}`", described(kind := load()))
        options = (f"`{field.name}={field.default}`" for field in dataclasses.fields(kind))
        if listed := ", ".join(options).lower():
            yield f"Options and their defaults: {listed}."


def pages() -> dict[Path, str]:
    parts = {"dialect.md": dialect_page(), "passes.md": passes_page()}
    return {FOLDER / name: "\n\n".join(filter(None, page)) + "\n" for name, page in parts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
