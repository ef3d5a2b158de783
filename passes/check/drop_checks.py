from dataclasses import dataclass
from typing import Literal

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import erase, walk

from ..analysis.run_time_checks import first_after_entry
from ..base import FunctionPass


@dataclass(frozen=True)
class DropChecks(FunctionPass):
    """Delete run-time checks, for `--runtime-check`: keep `all`, those on `entry`, or `none`."""

    name = "choreo-drop-checks"
    keep: Literal["all", "entry", "none"] = "none"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        entry_end, dropping = first_after_entry(function), self.keep == "none"
        for op in walk(function) if self.keep != "all" else ():
            dropping |= op is entry_end
            if dropping and isinstance(op, ops.CheckOp):
                erase(op)
