from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, takewhile

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, eq, ge, le, lt
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, symbols_of
from choreo_dialect.algebra.prover import find_witness, impossible
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import Access, Kind
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestor_in, ancestors

from ..analysis.accesses import accesses_by_root, buffer_name
from ..analysis.certainty import Case, corners, describe_case, shown
from ..analysis.coverage import writes_each_once
from ..analysis.footprints import Footprint, element_name, footprints
from ..analysis.paths import Counter, Loop, newest_first
from ..analysis.replay import argument_symbols
from ..analysis.structure import Structure
from ..analysis.values import ValueFlow
from ..analysis.witness import Examples, is_choosable
from ..base import FunctionPass

_MOST_QUERIES = 40
_MOST_CORNERS = 8
_NEAREST_WRITES = 4
_OPERAND_READS = (ops.MmaOp, ops.MmaLoadOp)
_Declaration = ops.AllocOp | ops.FragmentOp
_AWKWARD_SIZE = 10007


class CheckInitialized(FunctionPass):
    """Warn of reads of elements that certainly nothing has written, and of such in a result."""

    name = "choreo-check-initialized"
    needs = ("resolve-with", "map-levels")

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        structure = Structure(function)
        flow: ValueFlow | None = None
        for root, accesses in accesses_by_root(structure.program, structure.aliases).items():
            alloc = root.owner
            if isinstance(alloc, ops.FragmentOp):  # a product may read rows whose sums go unused
                accesses = [a for a in accesses if a.writes or a.indices is not None]
            elif not isinstance(alloc, ops.AllocOp) or not alloc.sizes or alloc.owned:
                continue
            elif any(map(_initialises, accesses)):  # likewise for the stale rows of a stage
                accesses = [a for a in accesses if not isinstance(a.op, _OPERAND_READS) or a.writes]
            reads = [a for a in _reads_before_cover(alloc, accesses) if diagnostics.wants(_code(a))]
            if reads:
                flow = flow or ValueFlow(function, structure, distinct_arguments=True)
                writes = list(filter(_initialises, accesses))
                _Buffer(Examples(flow, ("uninitialized-read",)), alloc, writes).check(
                    reads, diagnostics
                )


def _code(read: Access) -> str:
    return "unwritten-result" if isinstance(read.op, ops.ReturnOp) else "uninitialized-read"


def _reads_before_cover(alloc: _Declaration, accesses: list[Access]) -> Iterator[Access]:
    """The reads that no write of the whole buffer stands above."""
    covered: set[object] = set()
    for access in accesses:
        op = access.op
        if access.kind is Kind.READ or (access.kind is Kind.ATOMIC and not _initialises(access)):
            if covered.isdisjoint(outer.parent for outer in (op, *ancestors(op))):
                yield access
        elif access.kind is Kind.MAY_WRITE or (
            access.writes and access.view is alloc.result and access.indices is None
        ):
            parent = op.parent_op()
            covered.add(parent.parent if isinstance(parent, ops.OnceOp) else op.parent)


def _initialises(access: Access) -> bool:
    """An atomic update of nothing gives nothing."""
    op = access.op
    is_exchange = isinstance(op, ops.AtomicOp) and op.kind.data == "exch"
    return access.writes and (access.kind is not Kind.ATOMIC or is_exchange)


class _Buffer:
    def __init__(self, examples: Examples, alloc: _Declaration, writes: list[Access]) -> None:
        self.examples, self.flow, self.alloc, self.writes = examples, examples.flow, alloc, writes
        self.queries = _MOST_QUERIES

    def check(self, reads: list[Access], diagnostics: Diagnostics) -> None:
        for read in reads:
            found = footprints(self.flow, read)
            if self.queries <= 0:
                return
            if len(found) == 1 and found[0].exact:
                for sizes in self.sizes_to_try(read):
                    if (case := self.unwritten(read, found[0], sizes)) is not None:
                        self.report(read, found[0], case, diagnostics)
                        return

    def sizes_to_try(self, read: Access) -> Iterator[Case]:
        """All sizes at once. For a result, then some that leave a tail of most tilings."""
        yield {}
        flow, symbols = self.flow, argument_symbols(self.flow)
        if not isinstance(read.op, ops.ReturnOp) or not symbols:
            return
        # A tail that `chunkat` leaves has a warning of its own.
        checks = (op for op in flow.structure.program if isinstance(op, ops.CheckOp))
        wanted = [flow.formula(op.condition) for op in checks if op.is_warning]
        wanted += newest_first(flow.points[read.op].assumed)
        wanted = [formula for formula in wanted if formula.symbols <= set(symbols)]
        if found := find_witness([*wanted, *(ge(s.poly, _AWKWARD_SIZE) for s in symbols)]):
            self.queries += _MOST_QUERIES
            yield {symbol: Poly.of(found(symbol.poly)) for symbol in symbols}

    def unwritten(self, read: Access, element: Footprint, sizes: Case) -> Case | None:
        """An iteration and an element for which no write can have come first."""
        flow, examples, point = self.flow, self.examples, self.flow.points[read.op]
        if (path := examples.path(point)) is None or self.is_covered(read):
            return None
        moved = [element.condition, _is_moved(flow, read, element)]
        reach = all_of(examples.pinned([*path, *moved], also=element.symbols))
        counters = [c for loop in point.loops for c in loop.counters]
        if read.indices is None:
            counters += [flow.counters[s] for index in element.indices for s in index.symbols]
        # A variable's value is only known in the first iteration, which is seldom also the last.
        is_pinned = any(symbol.role is Role.PINNED for symbol in reach.symbols)
        for corner, exists in islice(_likely_cases(counters), 1 if is_pinned else None):
            case = sizes | {symbol: value.substitute(sizes) for symbol, value in corner.items()}
            here = reach.substitute(case) & exists.substitute(sizes)
            if self.queries <= 0:
                break
            if here is FALSE or not is_choosable([here], external=1):
                continue
            if not self.may_be_written(read, element, here, case) and examples.find([here], point):
                return case
        return None

    def is_covered(self, read: Access) -> bool:
        """Whether a nest of loops just above has written the whole buffer."""
        position = self.flow.structure.position
        before = bisect_left(self.writes, position[read.op], key=lambda write: position[write.op])
        for write in self.writes[max(before - _NEAREST_WRITES, 0) : before]:
            around = (
                op
                for op in ancestors(write.op)
                if isinstance(op, ops.ForOp | ops.ParallelOp | ops.ApplyOp)
            )
            for nest in takewhile(lambda op: not self.flow.structure.contains(op, read.op), around):
                is_above = nest.parent and ancestor_in(nest.parent, read.op)
                if is_above and writes_each_once(self.flow, nest, write, self.alloc.result):
                    return True
        return False

    def own_loops(self, op: Operation) -> list[Loop]:
        """The loops and regions around `op` whose iterations all see one and the same buffer."""
        outer, per = self.flow.points[self.alloc].loops, self.alloc.shared_per
        return [
            loop
            for loop in self.flow.points[op].loops
            if loop not in outer
            or (
                per and isinstance(loop.op, ops.ParallelOp) and not loop.op.at_level & per.and_outer
            )
        ]

    def may_be_written(self, read: Access, element: Footprint, reach: Formula, case: Case) -> bool:
        flow, position = self.flow, self.flow.structure.position
        for write in sorted(
            self.writes, key=lambda w: (position[w.op] >= position[read.op], -position[w.op])
        ):
            loops = self.own_loops(write.op)
            known = all_of(flow.facts(flow.points[write.op], frozenset()))
            counters = [c.symbol.poly for loop in loops for c in loop.counters]
            for other in (f for f in footprints(flow, write) if f.root is element.root):
                symbols = other.symbols | symbols_of([known, *counters])
                inner = [
                    s
                    for s in symbols
                    if s.name == "element"
                    or any(flow.structure.is_inside(s, loop.op) for loop in loops)
                ]
                twins = flow.twins(inner)
                meets = element.meets(other.substitute(twins)) if write.is_certain else TRUE
                earlier = self.precedes(write.op, read.op, twins)
                written = all_of([meets, earlier, known.substitute(twins)]).substitute(case)
                self.queries -= 1
                if self.queries < 0 or not impossible([written, reach]):
                    return True
        return False

    def precedes(self, write: Operation, read: Operation, twins: dict[Atom, Poly]) -> Formula:
        """When the write, in the iteration that `twins` name, may happen before the read."""
        position = self.flow.structure.position
        earlier: Formula = TRUE if position[write] < position[read] else FALSE
        for loop in reversed(
            [loop for loop in self.own_loops(write) if loop in self.own_loops(read)]
        ):
            same = all_of(eq(twins[c.symbol], c.symbol.poly) for c in loop.counters)
            symbol = loop.counters[0].symbol
            other = lt(twins[symbol], symbol.poly) if isinstance(loop.op, ops.LOOPS) else ~same
            earlier = other | (same & earlier)
        return earlier

    def report(
        self, read: Access, element: Footprint, case: Case, diagnostics: Diagnostics
    ) -> None:
        name = element_name(self.flow, element, lambda poly: shown(poly.substitute(case)))
        if isinstance(read.op, ops.ReturnOp):
            sizes = [s.poly for s in case if isinstance(s, Symbol) and s.role is Role.ARGUMENT]
            message = f"the result has elements that nothing writes, such as {name}"
            message += describe_case(case, sizes)
        else:
            when = describe_case(case, [symbol.poly for symbol in case])
            message = f"this reads {name}{when}, which nothing has written"
        advice = "starts undefined; `{0}` after its name would fill it"
        note = Note(location_of(self.alloc), f"`{buffer_name(element.root)}` {advice}")
        diagnostics.warning(location_of(read.op), _code(read), message, [note])


def _likely_cases(counters: list[Counter]) -> Iterator[tuple[Case, Formula]]:
    """The corners, and then each counter's second value, which a wrong step would skip."""
    yield from islice(corners(counters), _MOST_CORNERS)
    for moved in (counter for counter in counters if counter.end and counter.end.constant):
        seconds = [c._replace(low=c.low + c.step) if c is moved else c for c in counters]
        yield next(corners(seconds))


def _is_moved(flow: ValueFlow, read: Access, element: Footprint) -> Formula:
    """A DMA does not read what a ragged destination has no room for."""
    op = read.op
    if not isinstance(op, ops.DmaOp):
        return TRUE
    destination = flow.layout(op.destination)
    if op.zfill and not flow.proves(op, all_of(map(le, flow.transferred(op), destination.sizes))):
        return FALSE
    if op.amounts or isinstance(op.source.owner, ops.SpanAsOp):
        return destination.fits
    return all_of(
        lt(element.indices[axis], room)
        for axis, room in zip(op.order, destination.room, strict=True)
    )
