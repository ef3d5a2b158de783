"""Runs a function that has one buffer of each name, all of zeros unless given."""

from math import prod
from typing import NamedTuple

from choreo.tools.driver import Compilation

from choreo_dialect.interpreter import Buffer, Outcome, View, interpret
from choreo_dialect.module import functions
from choreo_dialect.provenance import name_of
from choreo_dialect.types import element_type, is_float, is_spanned


class Ran(NamedTuple):
    outcome: Outcome
    buffers: dict[str, list[float]]

    @property
    def code(self) -> str | None:
        return self.outcome.fault and self.outcome.fault.code

    @property
    def lines(self) -> set[int]:
        """All that the fault names."""
        diagnostic = self.outcome.fault.diagnostic()
        return {diagnostic.location.line, *(note[0].line for note in diagnostic.notes)}


def run(source: str, *, seed: int = 0, checked: bool = False, **given) -> Ran:
    """`given` has the numbers, the named extents, and the elements of buffers."""
    compilation = Compilation(source.encode(), "f.co")
    assert not compilation.diagnostics.has_errors, compilation.report()
    if checked:
        compilation.check()
    (function,) = functions(compilation.module)
    arguments = {}
    for parameter in function.block.args:
        name = name_of(parameter)
        if not is_spanned(parameter.type):
            arguments[name] = given[name]
            continue
        shape = [given.get(dim, dim) for dim in parameter.type.data.dims]
        number = float if is_float(element_type(parameter)) else int
        values = map(number, given.get(name, [0] * prod(shape)))
        arguments[name] = View.dense(Buffer.of(values), shape)
    outcome = interpret(function, list(arguments.values()), seed=seed)
    views = ((name, view) for name, view in arguments.items() if isinstance(view, View))
    return Ran(outcome, {name: [c.value for c in view.buffer.cells] for name, view in views})


def result(source: str, name: str, **options) -> list[float]:
    ran = run(source, **options)
    assert ran.outcome.fault is None and not ran.outcome.warnings
    return ran.buffers[name]
