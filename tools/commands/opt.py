"""`choreo-opt`: run passes on Choreo source or IR, and print the IR."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from difflib import get_close_matches
from typing import get_args, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from choreo_dialect.module import verify

from ...passes import registry
from ..driver import Compilation, is_ir, pipeline, with_deep_stack
from ..errors import ToolError
from ..ir_text import print_ir
from ..options import ArgumentParser, add_options, options_from, output_path
from .expectations import mismatches
from .outputs import protect_inputs, write_output
from .process import read_input, run_tool

_SEPARATOR = b"// -----"


def _pipeline(name: str, compilation: Compilation) -> Iterator[ModulePass]:
    """The two complete pipelines follow the flags, as `choreo-translate` does."""
    if name.endswith(("-cuda", "-cpp")):
        target = "cuda" if name.endswith("-cuda") else "cpu"
        compilation.options = compilation.options._replace(target=target)
    is_complete = name.startswith("choreo-to-")
    names = pipeline(compilation.options) if is_complete else registry.PIPELINES[name]
    return map(compilation.configured, names)


def _unknown(name: str) -> ToolError:
    known = {each.removeprefix("choreo-"): each for each in (*registry.PASSES, *registry.PIPELINES)}
    close = get_close_matches(name.removeprefix("choreo-"), known, n=1, cutoff=0.7)
    hint = f"did you mean '{known[close[0]]}'?" if close else "--list-passes names them"
    return ToolError(f"there is no pass '{name}'; {hint}")


def _with_options(item: ArgSpec) -> ModulePass:
    kind, given = registry.PASSES[item.name](), str(item)
    try:
        return kind.from_spec(item)
    except ValueError:
        types = get_type_hints(kind)
        known = (
            f"{name}={'|'.join(map(str, get_args(types[name]))) or types[name].__name__.upper()}"
            for name in (field.name for field in fields(kind))
        )
        usage = f"its options are {' '.join(known)}" if fields(kind) else "it has no options"
        raise ToolError(f"cannot make the pass '{given}'; {usage}") from None


def _passes(specs: Sequence[str], compilation: Compilation) -> Iterator[ModulePass]:
    for spec in specs:
        try:
            items = list(parse_pipeline(re.sub(r"\s*,\s*", ",", spec.strip())))
        except ArgSpecParseError as error:
            reason = str(error).strip().splitlines()[-1].strip().lower().removesuffix(" here")
            raise ToolError(f"cannot read the passes '{spec}': {reason}") from None
        for item in items:
            if item.name in registry.PASSES:
                yield _with_options(item)
            elif item.name not in registry.PIPELINES:
                raise _unknown(item.name)
            elif item.parameters:
                raise ToolError(f"the pipeline {item.name} takes its options from the flags")
            else:
                yield from _pipeline(item.name, compilation)


def _chunks(data: bytes) -> Iterator[bytes]:
    """The parts between separators, each with blank lines in front so that it keeps its lines."""
    lines = 0
    for chunk in re.split(rb"(?m)^" + _SEPARATOR + rb"[ \t]*\r?$", data):
        yield b"\n" * lines + chunk
        lines += chunk.count(b"\n")


def _process(data: bytes, name: str, arguments: argparse.Namespace) -> tuple[str, bool]:
    """The IR to print, and whether all went well."""
    expects_remarks = arguments.verify_diagnostics and b"expected-remark" in data
    options = options_from(arguments)
    compilation = Compilation(
        data, name, options._replace(remarks=options.remarks or expects_remarks)
    )
    module, diagnostics = compilation.module, compilation.diagnostics
    locations = arguments.print_debuginfo
    if locations is None:  # keep the source's locations, but do not invent any
        locations = not is_ir(data, name) or b" loc(" in data

    def text() -> str:
        return print_ir(module, locations=locations, generic=arguments.print_op_generic)

    def show(pass_name: str, seconds: float) -> None:
        if arguments.time_passes:
            sys.stderr.write(f"{seconds * 1000:9.1f} ms  {pass_name}\n")
        if arguments.print_between_passes:
            print(f"// IR after {pass_name}:\n{text()}")

    compilation.observer = show
    checks = {f"choreo-{name}" for name in registry.CHECK}
    for each in list(_passes(arguments.passes or (), compilation)):
        if diagnostics.has_errors and each.name not in checks:
            break
        compilation.apply([each])
        if not diagnostics.has_errors:
            verify(module, diagnostics)
    if arguments.verify_diagnostics:
        problems = mismatches(data.decode(errors="replace"), name, diagnostics.reported)
        sys.stderr.write("".join(problem + "\n" for problem in problems))
        return "" if diagnostics.has_errors else text(), not problems
    sys.stderr.write(compilation.report())
    return "" if diagnostics.has_errors else text(), not diagnostics.has_errors


def _opt() -> int:
    parser = ArgumentParser(prog="choreo-opt", description=__doc__)
    add = parser.add_argument
    add("input", nargs="?", default="-", help="a .co or .mlir file, or - for stdin")
    add(
        "-o",
        "--output-file",
        dest="output",
        type=output_path,
        metavar="FILE",
        help="write here, not to stdout",
    )
    add(
        "-p",
        "--passes",
        action="append",
        metavar="LIST",
        help="passes and pipelines: 'a,b{option=1}'",
    )
    for flag, meaning in (
        ("--list-passes", "name the passes and the pipelines"),
        ("--split-input-file", "treat each part between `// -----` lines on its own"),
        ("--verify-diagnostics", "match diagnostics with `// expected-error {{text}}` comments"),
        ("--print-between-passes", "print the IR after each pass"),
        ("--print-op-generic", "print MLIR's generic form"),
        ("--time-passes", "print the time that each pass takes"),
    ):
        add(flag, action="store_true", help=meaning)
    add(
        "--print-debuginfo",
        action=argparse.BooleanOptionalAction,
        help="print locations (default: if the input has them)",
    )
    add_options(parser)
    arguments = parser.parse_args()
    if arguments.list_passes:
        for name, load in sorted(registry.PASSES.items()):
            print(f"{name:28} {(load().__doc__ or '').splitlines()[0]}")
        for name, passes in registry.PIPELINES.items():
            print(f"{name:28} pipeline: {', '.join(passes)}")
        return 0

    data, name = read_input(arguments.input)
    protect_inputs(arguments.output, arguments.input, data, options_from(arguments))
    chunks = _chunks(data) if arguments.split_input_file else [data]
    results = with_deep_stack(lambda: [_process(chunk, name, arguments) for chunk in chunks])
    succeeded = all(ok for _, ok in results)
    if succeeded or not arguments.output:
        write_output(arguments.output, (_SEPARATOR + b"\n").join(ir.encode() for ir, _ in results))
    return int(not succeeded)


def main() -> None:
    run_tool("choreo-opt", _opt)
