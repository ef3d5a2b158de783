"""The tiles of each tensor, as expressions that the page evaluates for any slider position.

An expression is a number, the name of a variable, or `[operator, operand, ..]`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.formula import FALSE, Formula, Junction, Literal, le
from choreo_dialect.algebra.poly import ONE, ZERO, Atom, Poly, Symbol, product
from choreo_dialect.effects import Access, accesses
from choreo_dialect.layout import Layout, Polys, dense_strides
from choreo_dialect.symbolic import Extent
from choreo_dialect.types import is_spanned, spanned

from ...passes.analysis.footprints import Placement, elements_view, placements
from ...passes.analysis.paths import Counter
from .executions import Executions, loops_outside, region_level, variable_name
from .lines import line_of
from .names import buffer_label, element_name
from .sizes import SizedFlow
from .transfers import contiguous_run

Json = object

_OPERATORS = {atoms.Quotient: "/", atoms.Remainder: "%", atoms.Minimum: "min", atoms.Maximum: "max"}
_SAMPLE_SIZES = (16, 64, 256, 48, 192, 1024, 240, 4096, 3840, 65536, 8, 4, 2, 1)


class _Unknown(Exception):
    """The data decides an expression."""


class _Box(NamedTuple):
    """An access in a picture of the given `shape`. `runs` count the pieces of a flattened tile."""

    shape: Polys
    origin: Polys
    sizes: Polys
    runs: Sequence[Counter] = ()


def _box(flow: SizedFlow, layout: Layout) -> _Box:
    """In the buffer's own axes if possible, else in those of a reshape of all of it, else flat."""
    shape = flow.layout(layout.base).sizes
    if (grid := layout.grid) and grid.space == ():
        sizes = dict(zip(grid.axes, layout.valid, strict=True))
        extents = tuple(sizes.get(axis, ONE) for axis in range(len(shape)))
        return _Box(shape, grid.at(layout.origin), extents)
    is_dense = layout.strides == dense_strides(layout.frame) and layout.offset == 0
    if is_dense and product(layout.frame) == product(shape):
        return _Box(layout.frame, layout.origin, layout.valid)
    layout = layout._replace(sizes=layout.valid)
    run, first = contiguous_run(layout)
    runs = [Counter(Symbol(f"#{axis}"), ZERO, layout.sizes[axis]) for axis in range(first)]
    indices = [*(c.symbol.poly for c in runs), *(ZERO for _ in layout.sizes[first:])]
    return _Box((product(shape),), (layout.address(indices),), (run,), runs)


class _Exporter:
    """Loops of one name share a slider, unless one is inside the other."""

    def __init__(self, flow: SizedFlow, counters: Sequence[Counter]) -> None:
        self.names: dict[Atom, str] = {symbol: symbol.name for symbol in flow.free}
        for counter in counters:
            name = variable_name(counter)
            while name in self.names.values():
                name += "'"
            self.names[counter.symbol] = name

    def poly(self, poly: Poly) -> Json:
        if poly.constant is not None:
            return poly.constant
        if poly.atom is not None:
            return self._atom(poly.atom)
        return ["+", *(["*", c, *map(self._atom, factors)] for factors, c in poly.terms.items())]

    def _atom(self, atom: Atom) -> Json:
        if atom in self.names:
            return self.names[atom]
        if isinstance(atom, atoms.Choice):
            return ["?", self.formula(atom.condition), *map(self.poly, atom.arguments[:2])]
        if isinstance(atom, atoms.Computed) and atom.function.name in ("and", "or", "xor"):
            return [atom.function.name, *map(self.poly, atom.arguments)]
        for kind, operator in _OPERATORS.items():
            if isinstance(atom, kind):
                return [operator, *map(self.poly, atom.arguments)]
        raise _Unknown

    def formula(self, formula: Formula) -> Json:
        if isinstance(formula, Literal):
            return ["==0" if formula.is_equation else ">=0", self.poly(formula.poly)]
        assert isinstance(formula, Junction)
        operator, neutral = ("min", 1) if formula.is_conjunction else ("max", 0)
        return [operator, neutral, *map(self.formula, formula.parts)]

    def counter(self, counter: Counter, level: str | None) -> Json:
        if counter.end is None:
            raise _Unknown
        name, low, end = self.names[counter.symbol], self.poly(counter.low), self.poly(counter.end)
        return {"name": name, "low": low, "end": end, "step": counter.step, "level": level}


def of_sizes(flow: SizedFlow, poly: Poly) -> Json | None:
    """The expression, if the sizes alone decide it."""
    try:
        return _Exporter(flow, ()).poly(poly)
    except _Unknown:
        return None


def _tiles(flow: SizedFlow, access: Access, placement: Placement, box: _Box) -> Json:
    """Raises _Unknown if the data decides where the tiles are."""
    if not placement.exact:
        raise _Unknown
    executions = Executions(flow, access.op)
    exporter = _Exporter(flow, [*executions.counters, *box.runs])
    counters: list[Json] = []
    certain = executions.is_certain
    for loop in executions.loops:
        for counter in loop.counters:
            try:
                counters.append(exporter.counter(executions.bounded(counter), region_level(loop)))
            except _Unknown:
                del exporter.names[counter.symbol]
                certain = False
    # A buffer that is declared inside loops is drawn for the iteration that the sliders choose.
    alloc = placement.layout.base.owner
    is_inner = isinstance(alloc, ops.AllocOp)
    around = loops_outside(flow, alloc, alloc.per and alloc.per.data) if is_inner else []
    return {
        "line": line_of(access.op),
        "collective": bool(executions.collective),
        "counters": counters + [exporter.counter(run, "run") for run in box.runs],
        "pinned": [exporter.names.get(c.symbol) for loop in around for c in loop.counters],
        "guard": exporter.formula(executions.guard & placement.condition),
        "shape": list(map(exporter.poly, box.shape)),
        "origin": list(map(exporter.poly, box.origin)),
        "sizes": list(map(exporter.poly, box.sizes)),
        "certain": certain,
    }


class _Picture:
    def __init__(self) -> None:
        self.accesses: list[Json] = []
        self.undrawn: list[int] = []
        self.is_tiled = False


def _of_elements(access: Access) -> Access:
    """An access through `&x.at(..)` is drawn as one to that element."""
    if isinstance(address := access.view.owner, ops.AddressOp):
        return access._replace(view=address.view, indices=address.indices)
    return access


def pictures(flow: SizedFlow) -> list[Json]:
    """One for the reads and one for the writes of each global buffer, and of tiled scratchpads."""
    found: dict[tuple[SSAValue, bool, Polys], _Picture] = {}
    for access in (_of_elements(each) for op in flow.structure.program for each in accesses(op)):
        if not is_spanned(access.view.type) or isinstance(access.op, ops.ReturnOp | ops.FillOp):
            continue
        is_dma = isinstance(access.op, ops.DmaOp)
        for placement in placements(flow, elements_view(access)):
            layout, root = placement.layout, placement.layout.base
            is_global = spanned(root).storage == "global"
            if not spanned(root).rank or not (is_global or is_dma):
                continue
            if not placement.exact:
                layout = flow.layout(root)
            elif access.indices is not None:
                layout = layout.window([ONE] * len(layout.sizes), flow.polys(access.indices))
            box = _box(flow, layout)
            picture = found.setdefault((root, access.writes, box.shape), _Picture())
            picture.is_tiled |= is_global or layout.sizes != flow.layout(root).sizes
            try:
                picture.accesses.append(_tiles(flow, access, placement, box))
            except _Unknown:
                picture.undrawn.append(line_of(access.op))
    return [
        {
            "name": buffer_label(root),
            "type": f"{spanned(root).storage} {element_name(root)}",
            "writes": writes,
            "reshaped": shape != flow.layout(root).sizes,
            "accesses": picture.accesses,
            "undrawn": picture.undrawn,
        }
        for (root, writes, shape), picture in found.items()
        if picture.is_tiled
    ]


def sample_sizes(flow: SizedFlow) -> dict[str, int]:
    """Values for the free sizes that pass the checks and give each loop some iterations."""
    if not flow.free:
        return {}
    checks = [op for op in flow.structure.program if isinstance(op, ops.CheckOp)]
    needed = [flow.formula(op.condition) for op in checks if not op.is_warning]
    wished = [flow.formula(op.condition) for op in checks if op.is_warning]
    counters = [c for loop in flow.loops.values() for c in loop.counters]
    wished += [le(c.low + 4 * c.step, c.end) for c in counters if c.end]
    needed += [loop.is_entered for loop in flow.loops.values()]

    def faults(sample: dict[Symbol, int]) -> list[int]:
        values: dict[Atom, Poly] = {symbol: Poly.of(value) for symbol, value in sample.items()}
        return [sum(f.substitute(values) is FALSE for f in group) for group in (needed, wished)]

    def sample(extent: int, scalar: int) -> dict[Symbol, int]:
        return {
            s: extent if isinstance(s.origin, Extent) else int(min(scalar, s.interval[1]))
            for s in flow.free
        }

    candidates = [sample(n, k) for n in _SAMPLE_SIZES for k in (n, 4, 1)]
    return {symbol.name: value for symbol, value in min(candidates, key=faults).items()}
