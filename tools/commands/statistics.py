"""`choreo check --stats`: what the checks proved, and what they left to run time."""

from xdsl.dialects.builtin import ModuleOp

from choreo_dialect.module import functions
from choreo_dialect.provenance import location_of

from ...passes.analysis.accesses import buffer_name
from ...passes.analysis.flow import Flow
from ...passes.analysis.rings import rings_of
from ...passes.analysis.run_time_checks import left_to_run_time, proved
from ...passes.analysis.scratchpad import peak


def statistics(module: ModuleOp) -> str:
    lines: list[str] = []
    for function in functions(module):
        checks = left_to_run_time(function)
        own = [check for check in checks if check.place != "argument"]
        counts = (
            f"{proved(function)} obligations proved, {len(own)} left to run time, "
            f"{len(checks) - len(own)} argument extents checked"
        )
        lines.append(f"{location_of(function)}: {function.sym_name.data}: {counts}")
        lines += [f"  {location_of(op)}: checked {place} [{op.code.data}]" for op, place in own]
        lines += [f"  {location_of(r.events[0])}: {r.summary}" for r in rings_of(function)]
        flow = Flow(function)
        for storage in ("local", "shared"):
            if most := peak(flow, storage):
                names = ", ".join(buffer_name(buffer.op.result) for buffer in most.buffers)
                lines.append(f"  {storage} peak: {most.bytes} bytes ({names})")
    return "".join(line + "\n" for line in lines)
