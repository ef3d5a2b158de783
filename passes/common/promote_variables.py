from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import erase, replace, users, walk

from ..base import FunctionPass


class PromoteVariables(FunctionPass):
    """Replace each assignable scalar that is never assigned again by its initial value."""

    name = "choreo-promote-variables"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        promote_variables(function)


def promote_variables(function: ops.FuncOp) -> None:
    program = walk(function)
    position = {op: index for index, op in enumerate(program)}
    for alloc in program:
        if not isinstance(alloc, ops.AllocOp) or alloc.sizes or alloc.per:
            continue
        store, *loads = sorted(users(alloc.result), key=position.__getitem__) or [alloc]
        if not isinstance(store, ops.StoreOp) or store.parent is not alloc.parent:
            continue
        if all(isinstance(load, ops.LoadOp) for load in loads):
            store.value.name_hint = store.value.name_hint or alloc.result.name_hint
            for load in loads:
                replace(load, store.value)
            erase(store)
            erase(alloc)
