"""Which passes a compilation runs, and with which options.

A pipeline is a list of entries. An entry is the name of one of Choreo's passes less its prefix,
an `Addition`, or text as for `choreo-opt -p`.
"""

from collections.abc import Iterator
from dataclasses import fields
from typing import NamedTuple

from xdsl.passes import ModulePass

from choreo_dialect import ops

from ..passes import registry
from ..passes.base import FunctionPass
from .added_passes import addition_in, additions, with_additions
from .errors import ToolError
from .options import Options
from .pass_pipeline import Item, make_pass, parse_items


class Step(NamedTuple):
    transform: ModulePass
    anchors: tuple[str, ...] = ()
    """The names of the ops, below the module, on which it runs."""


def stages(options: Options, function: ops.FuncOp | None = None) -> list[list[str]]:
    """The entries of the four stages: check, optimise, tune and lower. Given `function`, only the
    entries that it still needs.
    """
    target, stage = options.machine, function.reached if function else ops.Stage.UNCHECKED
    is_fresh = stage < ops.Stage.OPTIMIZED
    optimizations = [
        *["drop-checks"] * (options.runtime_check != "all"),
        *["build-rings", "pipeline-dma"] * (is_fresh and options.pipelines),
        *target.optimizations * (is_fresh and options.optimize),
    ]
    own = [
        registry.CHECK * is_fresh,
        optimizations,
        target.tunings * (stage < ops.Stage.LOWERED and options.optimize),
        target.remaining_lowerings(function) if function else target.lowerings,
    ]
    added = [
        each._replace(is_required=each.is_required and is_fresh) for each in additions(options)
    ]
    return with_additions(own, added)


def pipeline(options: Options, function: ops.FuncOp | None = None) -> list[str]:
    """All the entries from source to printable IR."""
    return [entry for stage in stages(options, function) for entry in stage]


def after_checks(options: Options, function: ops.FuncOp | None = None) -> list[str]:
    return [entry for stage in stages(options, function)[1:] for entry in stage]


def configured(short_name: str, options: Options) -> FunctionPass:
    """A pass of a named pipeline, with the options that the command line implies."""
    kind = registry.load(short_name)
    implied = options._asdict() | {
        "keep": options.runtime_check,
        "defer": options.sanitize or options.machine.keeps_copies_in_flight,
        "separate": options.sanitize,
    }
    if not options.stages:
        del implied["stages"]
    return kind(**{f.name: implied[f.name] for f in fields(kind) if f.name in implied})


def steps_of_entry(entry: str, options: Options) -> Iterator[Step]:
    if f"choreo-{entry}" in registry.PASSES:
        yield Step(configured(entry, options))
    else:
        addition = addition_in(entry)
        for item in parse_items(addition.passes if addition else entry):
            yield from steps_of_item(item, options)


def steps_of_item(item: Item, options: Options) -> Iterator[Step]:
    if (name := item.spec.name) not in registry.PIPELINES:
        yield Step(make_pass(item.spec, options.catalog), item.anchors)
    elif item.spec.parameters:
        raise ToolError(f"the pipeline {name} takes its options from the flags")
    else:
        yield from (Step(configured(n, options), item.anchors) for n in registry.PIPELINES[name])
