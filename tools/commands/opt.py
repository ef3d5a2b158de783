"""`choreo-opt`: run passes on Choreo source or IR, and print the IR."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress

from choreo_dialect.diagnostics import CompileError
from choreo_dialect.module import verify

from ...passes import registry
from ..driver import Compilation, is_ir, with_deep_stack
from ..errors import ToolError
from ..ir_text import print_ir
from ..options import Options, options_from
from ..pass_manager import PassManager
from ..pass_pipeline import Item, parse_items, unknown_pass
from ..pipelines import pipeline, steps_of_item
from ..plugins.emitter import Emitter
from .expectations import mismatches
from .ir_dumps import Dumps
from .opt_flags import complete_pipelines, parse_flags
from .outputs import protect_inputs, write_output
from .process import read_input, run_tool

_SEPARATOR = b"// -----"


def _retargeted(options: Options, items: list[Item]) -> Options:
    """A pipeline that is named after a target chooses it, unless `--target` derives from it."""
    complete = complete_pipelines(options.catalog)
    for name in (item.spec.name for item in items):
        suffix = name.rpartition("-")[2]
        is_targets_own = name in registry.PIPELINES and suffix != "cpu"
        target = complete.get(name, suffix if is_targets_own else "")
        if target in options.catalog.targets.makers:
            is_chosen = issubclass(options.target_class, options.catalog.target(target))
            options = options if is_chosen else options._replace(target=target)
    return options


def _validate(items: list[Item], options: Options, arguments: argparse.Namespace) -> None:
    """A mistake in the flags is reported before any input is read."""
    complete = complete_pipelines(options.catalog)
    for item in items:
        if item.spec.name not in complete:
            list(steps_of_item(item, options))
        elif item.spec.parameters:
            raise ToolError(f"the pipeline {item.spec.name} takes its options from the flags")
    for name in (*arguments.print_ir_before, *arguments.print_ir_after):
        if name not in (*options.catalog.passes.owners, *complete):
            raise unknown_pass(name, options.catalog)


def _chunks(data: bytes) -> Iterator[bytes]:
    """The parts between separators, each with blank lines in front so that it keeps its lines."""
    lines = 0
    for chunk in re.split(rb"(?m)^" + _SEPARATOR + rb"[ \t]*\r?$", data):
        yield b"\n" * lines + chunk
        lines += chunk.count(b"\n")


def _run(item: Item, manager: PassManager) -> None:
    """The complete pipelines follow the flags, as `choreo-translate` does."""
    if item.spec.name in complete_pipelines(manager.options.catalog):
        manager.run_entries(pipeline(manager.options))
    else:
        for step in steps_of_item(item, manager.options):
            manager.run(step)


def _process(
    data: bytes, name: str, items: list[Item], options: Options, arguments: argparse.Namespace
) -> tuple[bytes, bool]:
    """What to print, and whether all went well."""
    expects_remarks = arguments.verify_diagnostics and b"expected-remark" in data
    compilation = Compilation(
        data, name, options._replace(remarks=options.remarks or expects_remarks)
    )
    module, diagnostics = compilation.module, compilation.diagnostics
    aliases = arguments.mlir_print_debuginfo and not arguments.mlir_print_local_scope
    locations = arguments.mlir_print_debuginfo or arguments.print_debuginfo
    if locations is None:  # keep the source's locations, but do not invent any
        locations = not is_ir(data, name) or b" loc(" in data

    def text() -> str:
        generic = arguments.print_op_generic
        return print_ir(module, locations=locations, aliases=aliases, generic=generic)

    dumps = Dumps(arguments, text, diagnostics)
    compilation.instrumentation = dumps.around_pass
    with suppress(CompileError), compilation.pass_manager() as manager:
        manager.verifies_own_passes = arguments.verify_each
        for item in items:
            is_pass = item.spec.name in options.catalog.passes.makers
            with nullcontext() if is_pass else dumps.around_pipeline(item.spec.name):
                _run(item, manager)
    if not (diagnostics.has_errors or arguments.verify_each):
        verify(module, diagnostics)
    output, target = b"", options.machine
    if not diagnostics.has_errors:
        output = target.print(module) if isinstance(target, Emitter) else text().encode()
    if arguments.verify_diagnostics:
        problems = mismatches(data.decode(errors="replace"), name, diagnostics.reported)
        sys.stderr.write("".join(problem + "\n" for problem in problems))
        return output, not problems
    sys.stderr.write(compilation.report())
    return output, not diagnostics.has_errors


def _list_passes(options: Options) -> None:
    """xDSL's own are only named, since importing them all takes seconds."""
    table = options.catalog.passes
    for name in sorted(name for name in table.makers if table.owners[name] != "xDSL"):
        summary = (table.makers[name]().__doc__ or "").strip().partition("\n")[0]
        print(f"{name:28} {summary}")
    for name, passes in registry.PIPELINES.items():
        print(f"{name:28} pipeline: {', '.join(passes)}")
    for name in sorted(name for name in table.makers if table.owners[name] == "xDSL"):
        print(f"{name:28} xDSL's")


def _opt() -> int:
    arguments = parse_flags(sys.argv[1:], __doc__)
    options = options_from(arguments)
    if arguments.list_passes:
        _list_passes(options)
        return 0
    if arguments.show_dialects:
        print("Available Dialects:", ",".join(sorted(options.catalog.dialects.owners)))
        return 0

    items = [item for text in arguments.passes or () for item in parse_items(text)]
    options = _retargeted(options, items)
    _validate(items, options, arguments)
    data, name = read_input(arguments.input)
    protect_inputs(arguments.output, arguments.input, data, options)
    chunks = _chunks(data) if arguments.split_input_file else [data]
    results = with_deep_stack(
        lambda: [_process(chunk, name, items, options, arguments) for chunk in chunks]
    )
    succeeded = all(ok for _, ok in results)
    if succeeded or not arguments.output:
        write_output(arguments.output, (_SEPARATOR + b"\n").join(ir for ir, _ in results))
    return int(not succeeded)


def main() -> None:
    run_tool("choreo-opt", _opt)
