from dataclasses import dataclass

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import find, walk

from ..analysis.accesses import accesses_by_root
from ..analysis.alias import Aliases
from ..analysis.run_time_checks import first_after_entry
from ..base import FunctionPass
from ..common.versioning import are_apart, version

_MOST_OPS = 2000


@dataclass(frozen=True)
class GuardArguments(FunctionPass):
    """Make a copy of the function's body for when no written argument overlaps another.

    Later passes may assume that in the copy. `choreo-prune-guard` undoes this if none has.
    """

    name = "choreo-guard-arguments"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        program = walk(function)
        by_root = accesses_by_root(program, Aliases(function, program))
        used = [argument for argument in function.block.args if argument in by_root]
        written = {root for root in used if any(access.writes for access in by_root[root])}
        pairs = [
            (a, b) if b in written else (b, a)
            for n, a in enumerate(used)
            for b in used[:n]
            if a in written or b in written
        ]
        first = first_after_entry(function)
        if not pairs or first is None or any(op.guard for op in find(function, ops.IfOp)):
            return
        if any(isinstance(op, ops.MmaOp | ops.EventOp) for op in program):
            return  # its time goes into products, which gain nothing from a second version
        if len(program) > _MOST_OPS:
            self.remark(
                diagnostics,
                function,
                "too long to be compiled twice, so its arguments are taken to overlap",
            )
            return
        builder = Builder(function).before(first, like=function)
        version(first, are_apart(pairs, builder), builder).guard = word("unused")
