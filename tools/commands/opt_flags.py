"""The command line of `choreo-opt`, which also takes the spellings of `mlir-opt`."""

import argparse
import re
from collections.abc import Container, Iterator

from ..options import ArgumentParser, add_options, output_path
from ..pass_pipeline import suggestion
from ..plugins.catalog import Catalog, catalog_for
from .ir_dumps import add_dump_flags

_WITHOUT_EFFECT = ("--mlir-disable-threading", "--mlir-print-ir-module-scope")
"""Passes run on one thread, and a dump has the whole module."""
_SWITCH_VALUES = {"true": "--", "1": "--", "false": "--no-", "0": "--no-"}


def complete_pipelines(catalog: Catalog) -> dict[str, str]:
    """The names of the pipelines that go from source to printable IR, each with its target."""
    return {
        f"choreo-to-{'cpp' if name == 'cpu' else name}": name for name in catalog.targets.makers
    }


def parse_flags(words: list[str], description: str | None) -> argparse.Namespace:
    parser = _parser(description)
    loader = ArgumentParser(parser.prog, None, add_help=False)
    loader.add_argument("--load-plugin", action="append", default=[])
    catalog = catalog_for(tuple(loader.parse_known_args(words)[0].load_plugin))
    passes = {*catalog.passes.owners, *complete_pipelines(catalog)}
    return parser.parse_args(list(_respelled(words, parser, passes, catalog)))


def _respelled(
    words: list[str], parser: ArgumentParser, passes: Container[str], catalog: Catalog
) -> Iterator[str]:
    """Turns `-cse` and `--pass='a=1 b=2'` into `--passes`, which keeps them in their order."""
    for previous, word in zip(["", *words], words, strict=False):
        flag, _, value = word.partition("=")
        name = flag.lstrip("-")
        if not re.fullmatch(r"--?\w[\w-]+", flag) or parser.takes_value(previous):
            yield word
        elif name == "verify-each" and value in _SWITCH_VALUES:
            yield _SWITCH_VALUES[value] + name
        elif parser.has_flag(f"--{name}"):
            yield word
        elif name in passes:
            yield f"--passes={name}{{{value}}}" if value else f"--passes={name}"
        elif _is_short_flag(flag, passes):
            yield word
        else:
            parser.error(f"{flag} is neither a flag nor a pass; {suggestion(name, catalog)}")


def _is_short_flag(flag: str, passes: Container[str]) -> bool:
    """`-one-shot-bufferize` is a pass that we lack, and not `-o ne-shot-bufferize`."""
    if flag.startswith("-p"):
        return flag[2:] in passes
    return flag[1] in "DIWO" or (flag[1] == "o" and "-" not in flag[3:])


def _parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser("choreo-opt", description)
    parser.epilog = "Each pass is a flag too: --choreo-cse. A long flag may have one dash."
    add = parser.add_argument
    add("input", nargs="?", default="-", help="a .co or .mlir file, or - for stdin")
    meaning = "write here, not to stdout"
    add("-o", "--output-file", dest="output", type=output_path, metavar="FILE", help=meaning)
    meaning = "passes and pipelines: 'a,b{option=1}' or 'builtin.module(func.func(a),b)'"
    add("-p", "--passes", "--pass-pipeline", action="append", metavar="LIST", help=meaning)
    for *flags, meaning in (
        ("--list-passes", "name the passes and the pipelines"),
        ("--show-dialects", "name the dialects"),
        ("--allow-unregistered-dialect", "accept unknown ops, types and attributes"),
        ("--split-input-file", "treat each part between `// -----` lines on its own"),
        ("--verify-diagnostics", "match diagnostics with `// expected-error {{text}}` comments"),
        ("--print-op-generic", "--mlir-print-op-generic", "print MLIR's generic form"),
        ("--mlir-print-debuginfo", "print locations, as aliases that follow the module"),
        ("--mlir-print-local-scope", "print no aliases"),
        (*_WITHOUT_EFFECT, argparse.SUPPRESS),
    ):
        add(*flags, action="store_true", help=meaning)
    meaning = "print locations (default: if the input has them)"
    add("--print-debuginfo", action=argparse.BooleanOptionalAction, help=meaning)
    meaning = "verify the IR after each of Choreo's passes (the default), or only at the end"
    add("--verify-each", action=argparse.BooleanOptionalAction, default=True, help=meaning)
    add_dump_flags(parser)
    add_options(parser)
    return parser
