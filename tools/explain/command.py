"""`choreo explain`: what does this move?"""

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.diagnostics import CompileError, Diagnostics, Location
from choreo_dialect.module import functions
from choreo_dialect.provenance import location_of

from ...passes.analysis.rings import rings_of
from ..commands.outputs import write_output
from ..driver import Compilation, compile_with, is_ir
from ..errors import ToolError
from ..options import Options
from ..pipelines import after_checks
from . import declarations
from .page import render_page
from .report import Report, describe_function, printable
from .sizes import parse_shapes
from .text import render_text


class Explanation(NamedTuple):
    text: str
    page: str
    warnings: str
    has_failed: bool = False
    """Then there is no text, and the page shows the run of a ring that fails."""


def _elision_remarks(checked: Compilation) -> dict[Location, str]:
    trial = copy(checked)
    trial.module, trial.diagnostics = checked.module.clone(), Diagnostics(remarks=True)
    trial.options = checked.options._replace(remarks=True)
    names = after_checks(trial.options)
    if "borrow-tiles" in names:
        trial.run(names[: names.index("borrow-tiles") + 1])
    passes = ("choreo-elide-copies", "choreo-borrow-tiles")
    remarks = [r for r in trial.diagnostics.reported if r.code in passes]
    # The optimiser may make several versions of a DMA, of which the elided one is the usual one.
    remarks.sort(key=lambda remark: remark.message.startswith("elided"))
    return {remark.location: remark.message for remark in remarks}


def _are_faults_of_rings(failure: CompileError, compilation: Compilation) -> bool:
    rings = (ring for function in functions(compilation.module) for ring in rings_of(function))
    codes = {fault.code for ring in rings for fault in ring.faults}
    return all(each.code in codes for each in failure.diagnostics if each.severity == "error")


def describe(
    compilation: Compilation,
    data: bytes,
    name: str,
    fixed: Mapping[str, int],
    shows_faults: bool = False,
) -> list[Report]:
    if any(op.reached > ops.Stage.CHECKED for op in functions(compilation.module)):
        raise ToolError("this IR is lowered and has lost its DMAs; explain the source instead")
    try:
        compilation.check()
    except CompileError as failure:
        if not (shows_faults and _are_faults_of_rings(failure, compilation)):
            raise
    if is_ir(data, name):
        written = declarations.in_ir(compilation.module)
    else:
        written = declarations.in_source(
            data, name, compilation.options.macros, compilation.host_compiler
        )
    remarks = {} if compilation.diagnostics.has_errors else _elision_remarks(compilation)
    pairs = zip(written, functions(compilation.module), strict=True)
    keep = compilation.options.runtime_check
    reports = [describe_function(*pair, fixed, remarks, keep) for pair in pairs]
    sizes = {str(size): None for r in reports for size in (*r.flow.fixed, *r.flow.free)}
    for size in fixed:
        if size not in sizes:
            known = f"the sizes are {', '.join(sizes)}" if sizes else "all sizes are constant"
            raise ToolError(f"--shape {size}: no function has a size of that name; {known}")
    return reports


def _source_lines(report: Report, compilation: Compilation) -> list[str]:
    """Of the file that has the function. IR comes without its source."""
    if not compilation.imported:
        return []
    texts = compilation.diagnostics.sources
    text = texts.get(location_of(report.flow.function).file) or next(iter(texts.values()))
    lines = text.encode(errors="surrogateescape").decode(errors="replace").split("\n")
    return [printable(line.rstrip("\r").expandtabs(4)) for line in lines]


def explanation(
    data: bytes, name: str, options: Options, shapes: Sequence[str], *, with_page: bool
) -> Explanation:
    fixed = parse_shapes(shapes)

    def render(compilation: Compilation) -> Explanation:
        reports = describe(compilation, data, name, fixed, shows_faults=with_page)
        sources = [_source_lines(report, compilation) for report in reports]
        text = "\n".join(map(render_text, reports, sources))
        text = text or f"{name}: no Choreo function is defined\n"
        page = render_page(reports, name, sources) if with_page else ""
        has_failed = compilation.diagnostics.has_errors
        return Explanation("" if has_failed else text, page, "", has_failed)

    rendered, warnings = compile_with(data, name, options, render)
    return rendered._replace(warnings=warnings)


def explain(
    data: bytes, name: str, options: Options, shapes: Sequence[str], html_path: str | None
) -> int:
    text, page, warnings, has_failed = explanation(
        data, name, options, shapes, with_page=html_path is not None
    )
    sys.stderr.write(warnings)
    if html_path is not None:
        write_output(html_path, page.encode(errors="replace"))
    if html_path != "-":
        write_output(None, text.encode(errors="replace"))
    return int(has_failed)
