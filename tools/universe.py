"""Makes the dialect and its passes available to every xDSL tool, as an `xdsl.universe` plug-in."""

from functools import partial
from typing import TYPE_CHECKING

from xdsl.ir import Dialect
from xdsl.universe import Universe

from ..passes.registry import CHECK, PASSES, PIPELINES
from .options import Options

if TYPE_CHECKING:
    from xdsl.passes import ModulePass


def _dialect() -> Dialect:
    from choreo_dialect.ops import Choreo

    return Choreo


def _pipeline(pipeline_name: str) -> "type[ModulePass]":
    from xdsl.context import Context
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from ..passes.base import on_its_own
    from .pipelines import configured

    options = Options(target="cuda" if pipeline_name.endswith("-cuda") else "cpu")

    class Pipeline(ModulePass):
        name = pipeline_name

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            with on_its_own(op, options.machine) as diagnostics:
                for each in PIPELINES[pipeline_name]:
                    if each in CHECK or not diagnostics.has_errors:
                        configured(each, options).apply(ctx, op)

    return Pipeline


_PIPELINES = {name: partial(_pipeline, name) for name in PIPELINES}
UNIVERSE = Universe(all_dialects={"choreo": _dialect}, all_passes={**PASSES, **_PIPELINES})
