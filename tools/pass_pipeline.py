"""Lists of passes as text: `a,b{x=1}`, or with MLIR's nesting `builtin.module(func.func(a),b)`."""

import re
from dataclasses import fields
from difflib import get_close_matches
from typing import Literal, NamedTuple, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ParameterListType, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from choreo_dialect.module import reason_of

from ..passes import registry
from .errors import ToolError
from .plugins.catalog import Catalog
from .plugins.faults import blaming, place_in_plugin

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"\s*(?:([\w.-]+)\s*\(|([\w-]+)\s*(\{{(?:{_STRING}|[^}}])*+\}}?|\[[^\]]*\])?|(\S))", re.DOTALL
)
_PLAIN_WORD = re.compile(r"[\w-]+|[-+]?\d+(\.\d*([eE][-+]?\d+)?)?", re.ASCII)
_MODULE = ("builtin.module", "any")


class Item(NamedTuple):
    spec: ArgSpec
    anchors: tuple[str, ...] = ()
    """The names of the ops that it is nested in, below the module."""


def parse_items(text: str) -> list[Item]:
    def refuse(reason: str) -> ToolError:
        return ToolError(f"cannot read the passes '{text}': {reason}")

    items, around, wants_item = list[Item](), list[str](), True
    for anchor, name, options, mark in _TOKEN.findall(text):
        if (anchor or name) and not wants_item:
            raise refuse(f"expected a comma before '{anchor or name}'")
        if anchor:
            around.append(anchor)
        elif name:
            try:
                (spec,) = parse_pipeline(name + _as_xdsl_reads_them(options))
            except ArgSpecParseError as error:
                raise refuse(reason_of(error).lower().removesuffix(" here")) from None
            items.append(Item(spec, tuple(around[bool(around) and around[0] in _MODULE :])))
        elif mark == ")" and around:
            around.pop()
        elif mark != "," or wants_item:
            raise refuse(f"expected the name of a pass, not '{mark}'")
        wants_item = bool(anchor) or mark == ","
    if around:
        raise refuse(f"expected a ')' to close {around[-1]}")
    return items


def _as_xdsl_reads_them(options: str) -> str:
    """It takes a space only between two options, and a value such as a path only in quotes."""

    def respelled(found: re.Match[str]) -> str:
        string, mark, word = found.groups()
        return string or mark or (word if _PLAIN_WORD.fullmatch(word) else f'"{word}"')

    pieces = rf"({_STRING})|\s*([{{}},=])\s*|([^\s{{}},=\"]+)"
    return re.sub(pieces, respelled, options) if options.startswith("{") else options


def _converted(values: ParameterListType, type: object) -> ParameterListType:
    """As in MLIR, naming a switch turns it on, and `1` may be a switch, a float or a string."""
    if type is bool and values in ((), (0,), (1,)):
        return (values != (0,),)
    if type is str or type is float:
        return tuple(type(each) if isinstance(each, int | float) else each for each in values)
    return values


def make_pass(spec: ArgSpec, catalog: Catalog) -> ModulePass:
    if spec.name not in catalog.passes.makers:
        raise unknown_pass(spec.name, catalog)
    kind = catalog.passes.makers[spec.name]()
    with blaming(f"cannot make the pass '{spec}'"):
        types = get_type_hints(kind)
        given = {
            name: _converted(values, types.get(name))
            for name, values in spec.normalize_parameter_names().parameters.items()
        }
        try:
            return kind.from_spec(ArgSpec(spec.name, given))
        except ValueError as error:
            if place_in_plugin(error):
                raise
    usage = f"its options are {_options_of(kind)}" if fields(kind) else "it has no options"
    raise ToolError(f"cannot make the pass '{spec}'; {usage}")


def _options_of(kind: type[ModulePass]) -> str:
    def spelled(type: object) -> str:
        if get_origin(type) is Literal:
            return "|".join(map(str, get_args(type)))
        if get_origin(type) is tuple:
            return f"{spelled(get_args(type)[0])},.."
        return "|".join(map(spelled, get_args(type))) or getattr(type, "__name__", "value").upper()

    types = get_type_hints(kind)
    return " ".join(
        f"{field.name}={spelled(types[field.name]).removesuffix('|NONETYPE')}"
        + " (required)" * (field.name in kind.required_fields())
        for field in fields(kind)
    )


def unknown_pass(name: str, catalog: Catalog) -> ToolError:
    return ToolError(f"there is no pass '{name}'; {suggestion(name, catalog)}")


def suggestion(name: str, catalog: Catalog) -> str:
    """Choreo's passes are suggested before those that share their name less its prefix."""
    names = (*catalog.passes.makers, *registry.PASSES, *registry.PIPELINES)
    known = {each.removeprefix("choreo-"): each for each in names}
    close = get_close_matches(name.removeprefix("choreo-"), known, n=1, cutoff=0.7)
    return f"did you mean '{known[close[0]]}'?" if close else "--list-passes names them"
