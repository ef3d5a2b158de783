"""Writes docs/reference from the definitions of the dialect and the passes: `make reference`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from choreo.passes import registry
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef

from choreo_dialect.attributes import ATTRIBUTES
from choreo_dialect.module import CURRENT_VERSION
from choreo_dialect.ops import Choreo, PureOp
from choreo_dialect.types import TYPES

FOLDER = Path(__file__).parent / "reference"
SAMPLES = FOLDER.parents[1] / "tests" / "filecheck" / "dialect"
GENERATED = "<!-- Written by `make reference` from the docstrings. Edit those instead. -->"
SAVED_IR = f"""\
`choreo-translate --import-choreo` and `choreo-opt` print IR in MLIR's syntax, and every tool reads
it. Operand types are left out, as each value is defined above its uses. The module's
`choreo.version` is the format, now {CURRENT_VERSION}. A release reads every earlier format, and
refuses a later one by its number."""


def described(subject: object) -> str:
    return inspect.cleandoc(subject.__doc__ or "")


def examples(name: str) -> list[str]:
    """The op as the round-trip tests write it: the first use, and the one with the most clauses."""
    text = "".join(path.read_text() for path in sorted(SAMPLES.glob("version_*.mlir")))
    uses = re.findall(rf"^ +((?:%\w+ = )?{re.escape(name)}\b.*)", text, re.MULTILINE)
    chosen = dict.fromkeys([*uses[:1], *sorted(uses, key=lambda use: len(use.split()))[-1:]])
    return [f"{use} .. }}" if use.endswith("{") else use for use in chosen]


def fields(op: type[IRDLOperation]) -> Iterator[str]:
    definition = op.get_irdl_definition()
    properties = [item for item in definition.properties.items() if "Segment" not in item[0]]
    for kind, members in (
        ("Operands", definition.operands),
        ("Properties", properties),
        ("Regions", definition.regions),
        ("Result", definition.results),
    ):
        if names := [f"`{name}`{multiplicity(member)}" for name, member in members]:
            yield f"{kind}: {', '.join(names)}."
    if issubclass(op, PureOp):
        yield "Pure."


def multiplicity(member: object) -> str:
    if isinstance(member, OptionalDef):
        return " (optional)"
    return " (list)" if isinstance(member, VariadicDef) else ""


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
            yield "\n".join(["```mlir", *examples(op.name), "```"])
            yield " ".join(fields(op))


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
