"""Calls with an empty array. Generated code needs extents of at least 1, so none runs."""

from collections.abc import Iterator, Sequence

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.effects import Effect, accesses, effects
from choreo_dialect.module import functions
from choreo_dialect.provenance import location_of, view_name
from choreo_dialect.types import is_spanned

from ..passes.analysis.accesses import is_parameter
from ..passes.analysis.values import ValueFlow
from ..tools.driver import Compilation, with_deep_stack
from ..tools.options import Options
from .errors import Unsuitable
from .variants import Numbers


class EmptyCalls:
    """Decides, for the functions of one source, whether a call would do nothing."""

    def __init__(self, data: bytes, name: str, options: Options) -> None:
        def read() -> list[ops.FuncOp]:
            compilation = Compilation(data, name, options)
            defined = list(functions(compilation.module))
            if not any(function.stage for function in defined):
                compilation.run(["resolve-with", "promote-variables"])
            return defined

        self._functions = with_deep_stack(read)

    def result_shape(self, number: int, shapes: Numbers, integers: Sequence[int]) -> list[int]:
        """The empty results' extents, one after the other. Raises Unsuitable if there is work."""
        function = self._functions[number]
        try:
            if function.stage:
                raise _HasWork(function, "was compiled for extents of at least 1")
            return with_deep_stack(lambda: _Call(function, shapes, integers).result_shape())
        except _HasWork as found:
            position = next(n for n, shape in enumerate(shapes) if 0 in shape)
            reason = f"is empty (the shape {list(shapes[position])}), but {found}"
            raise Unsuitable(position, reason) from None


class _HasWork(Exception):
    def __init__(self, op: Operation, what: str) -> None:
        super().__init__(f"at {location_of(op)} the function {what}")


class _Call(ValueFlow):
    """The function with the extents and integers of one call, so most bounds are constants."""

    def __init__(self, function: ops.FuncOp, shapes: Numbers, integers: Sequence[int]) -> None:
        self._function, self._shapes, self._integers = function, shapes, integers
        super().__init__(function, distinct_arguments=False)

    def extent(self, parameter: SSAValue, axis: int, kind: str = "checked") -> Poly:
        assert isinstance(parameter, BlockArgument)
        return Poly.of(self._shapes[parameter.index][axis])

    def _argument(self, argument: BlockArgument) -> Poly:
        if argument.block is self._function.block:
            return Poly.of(self._integers[argument.index])
        return super()._argument(argument)

    def result_shape(self) -> list[int]:
        shape: list[int] = []
        for op in filter(self.points.__contains__, self.structure.program):
            work = next(self._work(op), None)
            is_result = isinstance(op, ops.ReturnOp) and bool(op.values)
            if not (work or is_result) or self.proves(op, FALSE):
                continue
            if work:
                raise _HasWork(op, work)
            sizes = [size.offset for value in op.operands for size in self.layout(value).sizes]
            if shape and shape != sizes:
                raise _HasWork(op, "chooses its result at run time")
            shape = sizes
        return shape

    def _work(self, op: Operation) -> Iterator[str]:
        """What the caller could notice. Work on the function's own buffers does not count."""
        if isinstance(op, ops.CheckOp):
            if not op.is_warning and not self.proves(op, self.formula(op.condition)):
                yield f"may fail a check [{op.code.data}]"
        elif isinstance(op, ops.ReturnOp):
            if not all(map(self._is_empty, op.values)):
                yield "has a result that is not empty"
        elif Effect.EXTERNAL in effects(op):
            if not accesses(op) or not all(self._is_empty(each.view) for each in accesses(op)):
                yield "prints" if isinstance(op, ops.PrintOp) else "calls C++"
        else:
            for access in accesses(op):
                roots = self.aliases.roots(access.view)
                if access.indices is not None and any(map(self._is_empty, roots)):
                    yield f"touches an element of {view_name(access.view)}"
                elif access.writes and not self._is_empty(access.view):
                    written = (r for r in roots if is_parameter(r) and not self._is_empty(r))
                    yield from (f"writes {view_name(root)}" for root in written)

    def _is_empty(self, view: SSAValue) -> bool:
        sizes = self.layout(view).sizes if is_spanned(view.type) else ()
        return 0 in sizes and all(size.constant is not None and size.offset >= 0 for size in sizes)
