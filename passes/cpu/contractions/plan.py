"""Decides whether a nest is a contraction, and where its sums are computed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.effects import Access
from choreo_dialect.provenance import view_name
from choreo_dialect.traversal import ancestors
from choreo_dialect.types import size_in_bytes

from ...analysis.accesses import accesses_of, is_parameter
from ...analysis.loop_dependence import carried_dependence
from ...context import tuning
from .factors import Operand
from .nest import Declined, Nest, has_own_future, inequalities, spans_threads_of
from .operands import Tracer
from .product import Product
from .results import Place, constant_start, delivery, fresh_fill, place_of
from .space import Axis, Space, outermost_first, used_by, volume
from .updates import Update, inputs_of, update_of


@dataclass
class Plan:
    """The product runs before the nest, and takes the place of the update in `summing`.

    The loops around `summing` are the instance loops: each iteration has sums of its own.
    """

    nest: Nest
    update: Update
    summing: Operation
    product: Product
    place: Place
    """Where the product puts a sum; with `scratch`, where the nest then copies it."""
    dropped: list[Operation] = field(default_factory=list[Operation])
    """The writes that the product makes needless."""
    has_prologue: bool = False
    """Whether what comes before `summing` is run once more, to give the sums their first values."""
    scratch: list[Axis] | None = None
    """If the sums go through scratch memory: the axes that can be cut into blocks."""


class Planner:
    def __init__(self, nest: Nest, update: Update) -> None:
        nest.require_only_memory_effects()
        self.nest, self.flow, self.update = nest, nest.flow, update
        candidates = self._undisturbed()
        self.space = space = Space(nest, update.store)
        left, right = Tracer(nest, update).factors()
        guards = [*inequalities(nest.guards(update.store)), *space.bounds]
        place = place_of(nest, update.store)
        space.unflatten([*left.forms, *right.forms, *guards, *place.coordinates])
        self.operands: list[Operand] = [each.changed(space.linear) for each in (left, right)]
        self.guards = list(dict.fromkeys(map(space.linear, guards)))
        self.place = place.changed(space.linear)
        self.summing, self.diagonals = self._inside_diagonals(candidates)
        self.instance_loops = [loop.op for loop in nest.loops(self.summing)]
        self.instances = [axis for axis in space.axes if axis.loop in self.instance_loops]
        inner = [axis for axis in space.axes if axis not in self.instances]
        self.tile = used_by(self.place.coordinates, inner)
        self.depth = [axis for axis in inner if axis not in self.tile]
        self.start = constant_start(nest, update, self.summing) if self.instance_loops else None
        if any(isinstance(axis.loop, ops.ParallelOp) for axis in self.depth):
            raise Declined("threads share a sum")
        if not space.tells_apart(self.place.coordinates, self.tile):
            raise Declined(f"several sums may be one element of {view_name(place.buffer)}")
        elements = (element for operand in self.operands for element in operand.elements())
        if any(isinstance(each.buffer.owner, ops.FutureDataOp) for each in elements) and (
            guards or not all(space.is_at_least(axis.extent, 1) for axis in space.axes)
        ):
            raise Declined("a future may be empty")
        self.product = Product.of([*self.instances, *self.tile], self.depth, *self.operands)
        self.product.initial = self.start and self.start.value

    def _inside_diagonals(self, candidates: list[Operation]) -> tuple[Operation, list[Poly]]:
        """A bound such as `j <= i` cannot be part of the product, so it stays around `summing`."""
        diagonals = list(filter(self._is_diagonal, self.guards))
        for op in reversed(candidates):
            if not diagonals or set(diagonals) <= set(self._bounds_at(op)):
                return op, diagonals
        return candidates[-1], []

    def _is_diagonal(self, bound: Poly) -> bool:
        """Whether it ties an axis that only one factor has to one that only the other has."""
        left, right = (set(used_by(operand.forms, self.space.axes)) for operand in self.operands)
        return bool(used_by([bound], left - right) and used_by([bound], right - left))

    def _undisturbed(self) -> list[Operation]:
        """From the update outwards, the ops in which nothing else touches the sums."""
        nest, (store, old, *_) = self.nest, self.update
        buffer = self.flow.layout(store.view).base
        others = [a.op for a in nest.accesses_to(buffer) if a.op not in (store, old)]

        def is_undisturbed(op: Operation) -> bool:
            is_inside = op is nest.root or nest.structure.contains(nest.root, op)
            is_outlived = is_inside and not nest.structure.is_inside(buffer, op)
            return is_outlived and not any(nest.structure.contains(op, each) for each in others)

        candidates = list(takewhile(is_undisturbed, ancestors(store)))
        if not candidates or not (is_parameter(buffer) or nest.is_whole(buffer)):
            raise Declined(f"{view_name(buffer)} is used while it is summed")
        return candidates

    def plan(self) -> Plan:
        if not self.instance_loops:
            return self._in_place()
        if self.diagonals:
            return self._through_scratch()
        try:
            if direct := self._direct():
                return direct
        except Declined:
            pass  # The other two ways leave the copies as they are.
        return self._through_scratch() if self.nest.owns(self.place.buffer) else self._distributed()

    def _plan(self, product: Product, place: Place) -> Plan:
        return Plan(self.nest, self.update, self.summing, product, place)

    def _guarded(self, offset: Poly, settled: Iterable[Poly] = ()) -> Product:
        product, settled = replace(self.product, offset=offset), set(settled)
        for guard in (guard for guard in self.guards if guard not in settled):
            product = product.restricted(guard, skips=True)
        return product

    def _bounds_at(self, op: Operation) -> list[Poly]:
        """What decides whether the nest reaches an op around the update."""
        loops = [loop.op for loop in self.nest.loops(op)]
        early = (bound for bound, loop in self.space.bounds.items() if loop in loops)
        return list(map(self.space.linear, [*inequalities(self.nest.guards(op)), *early]))

    def _in_place(self) -> Plan:
        """The nest only adds to its sums. It can also do the fill that comes just before it."""
        fill, place, product = fresh_fill(self.nest, self.place.buffer), self.place, self.product
        sizes = self.flow.layout(place.buffer).sizes
        if (
            fill
            and place.is_indexed
            and self.space.spans(place.coordinates, self.tile, sizes, True)
        ):
            product.initial = fill.value
        plan = self._plan(self._guarded(place.offset).simplified(), place)
        return replace(plan, dropped=[fill] if fill and product.initial else [])

    def _direct(self) -> Plan | None:
        """The sums start from a constant, and go straight to where the nest would copy them."""
        found = self.start and delivery(self.space, self.update, self.summing, self.start)
        if not found or not (
            is_parameter(found.place.buffer) or self.nest.is_whole(found.place.buffer)
        ):
            return None
        place = found.place.changed(self.space.linear)
        if not self.space.tells_apart(place.coordinates, self.product.outputs):
            return None
        early = [bound for bound, loop in self.space.bounds.items() if loop in self.instance_loops]
        if any(not self.nest.structure.contains(self.space.bounds[b], found.write) for b in early):
            return None
        limits = list(map(self.space.linear, [*found.limits, *early]))
        product = replace(self._guarded(place.offset, limits), limits=limits).simplified()
        return replace(self._plan(product, place), dropped=[found.write])

    def _distributed(self) -> Plan:
        """The sums stay in the result. All get first values, then terms, and then the rest."""
        nest, summing = self.nest, self.summing
        self._require_prologue()
        if not self.space.tells_apart(self.place.coordinates, self.product.outputs):
            raise Declined(f"several sums may be one element of {view_name(self.place.buffer)}")
        writes = [a for a in self._escaping_writes(nest.accesses) if a.op is not self.update.store]
        early = [write for write in writes if nest.precedes(write.op, summing)]
        reads = [a for a in nest.accesses if not a.writes and nest.precedes(a.op, summing)]
        moved = [self.place.buffer, *(write.view for write in early)]
        if len(early) < len(writes) and any(nest.accesses_to(view, reads) for view in moved):
            raise Declined(f"{view_name(self.place.buffer)} is read before and after it is summed")
        limits = self._bounds_at(self.summing)
        product = replace(self._guarded(self.place.offset, limits), limits=limits, initial=None)
        plan = self._plan(product.simplified(), self.place)
        return replace(plan, dropped=[write.op for write in early], has_prologue=bool(early))

    def _through_scratch(self) -> Plan:
        """A block of sums is computed ahead, and each instance then takes its own."""
        nest, place, product = self.nest, self.place, self.product
        if all(axis in product.batch for axis in self.instances if axis.loop is nest.root):
            raise Declined("its iterations share no factors")
        sizes = self.flow.layout(place.buffer).sizes
        axes = used_by(place.coordinates, self.space.axes)
        if not (place.is_indexed and self.space.spans(place.coordinates, axes, sizes, False)):
            raise Declined(f"the loops may pass the edge of {view_name(place.buffer)}")
        if not self.start:
            self._require_prologue()
            early = (a for a in nest.accesses if nest.precedes(a.op, self.summing))
            if self._escaping_writes(early):
                raise Declined("it writes a result before it sums")
        loops = list(takewhile(self._can_be_cut, self.instance_loops))
        cut = [axis for axis in self.instances if axis.loop in loops and axis.unit is not None]
        whole = [axis for axis in product.outputs if axis not in cut]
        if len(whole) > 1 or not used_by(self.diagonals, whole):  # Else it is one row of sums.
            self._require_small(whole)
        bounds = self._bounds_at(self.summing)
        product = self._guarded(product.offset, bounds)
        for bound in (bound for bound in bounds if bound not in self.diagonals):
            product = product.restricted(bound, skips=False)
        if self.diagonals:
            self._require_readable()
            product = replace(product, wanted=self.diagonals)
        product = self._laid_out(product)
        product.simplified()  # It declines now what it would decline for a block.
        is_overwritten = self.start and self.space.spans(place.coordinates, self.tile, sizes, True)
        is_skipped = self.start and nest.own_guards(self.summing, self.start)
        is_needless = is_overwritten and not is_skipped and len(self._before_summing()) == 1
        dropped: list[Operation] = [self.start] if self.start and is_needless else []
        plan = self._plan(product, place)
        return replace(plan, dropped=dropped, has_prologue=not self.start, scratch=cut)

    def _require_readable(self) -> None:
        """Sums beyond a diagonal are computed too, so their factors must exist."""
        for buffer, offset in (each for operand in self.operands for each in operand.elements()):
            reach = self.flow.layout(buffer).reach
            if not self.space.spans((offset,), self.space.axes, (reach,), exactly=False):
                raise Declined(f"only a condition keeps it inside {view_name(buffer)}")

    def _before_summing(self) -> list[Access]:
        to_sums = self.nest.accesses_to(self.place.buffer)
        return [access for access in to_sums if self.nest.precedes(access.op, self.summing)]

    def _laid_out(self, product: Product) -> Product:
        """Order the axes as scratch memory has them: the last is contiguous in the result."""
        later = (a.op for a in self.nest.accesses if self.nest.precedes(self.summing, a.op))
        stores = [op for op in later if isinstance(op, ops.StoreOp)]
        offsets = [self.place.offset, *(place_of(self.nest, op).offset for op in stores)]
        axes = [*product.rows, *product.columns]
        units = (
            axis
            for offset in map(self.space.rewritten, offsets)
            for axis in axes
            if (parts := offset.split(axis.symbol)) and parts[0] == 1
        )
        if next(units, None) in product.rows:
            product = product.transposed()
        rows = outermost_first(product.rows, product.left.offset)
        return replace(
            product, rows=rows, columns=outermost_first(product.columns, product.right.offset)
        )

    def _escaping_writes(self, among: Iterable[Access]) -> list[Access]:
        return [access for access in among if access.writes and self.nest.escapes(access)]

    def _is_tied(self, loop: Operation) -> bool:
        return any(spans_threads_of(op, loop) for op in self.nest.structure.inside(loop))

    def _dependence(self, loop: Operation) -> str | None:
        if not isinstance(loop, ops.ForOp):
            return None
        if any(self._is_tied(op) for op in ancestors(loop) if op in self.instance_loops):
            return "it works in step with other threads"
        return carried_dependence(self.flow, loop, allowed=lambda _: True)

    def _require_prologue(self) -> None:
        """All instances may do what precedes their sums before any does the rest."""
        for op in self.nest.program:
            if isinstance(op, ops.RotateOp) or (
                isinstance(op, ops.DmaOp) and not has_own_future(op)
            ):
                raise Declined("its copies are double-buffered")
        if self._has_long_prologue():
            raise Declined("much is computed before its sums start")
        if reason := next(filter(None, map(self._dependence, self.instance_loops)), None):
            raise Declined(reason)

    def _has_long_prologue(self) -> bool:
        """The prologue runs twice, so the first values should come straight from memory."""
        nest = self.nest
        early = [a for a in nest.accesses if a.writes and nest.precedes(a.op, self.summing)]
        stores = (access.op for access in early if isinstance(access.op, ops.StoreOp))
        if any(map(update_of, stores)) or any(isinstance(a.op, ops.ContractOp) for a in early):
            return True
        starts = nest.accesses_to(self.place.buffer, early)
        inputs = {each for start in starts for v in start.op.operands for each in inputs_of(v)}
        computed = (a for a in early if a not in starts and not isinstance(a.op, ops.DmaOp))
        return any(a.indices and self.flow.layout(a.view).base in inputs for a in computed)

    def _can_be_cut(self, loop: Operation) -> bool:
        """Whether the nest can run once for each part of the loop's range, in any order."""
        nest, structure = self.nest, self.nest.structure
        if self._is_tied(loop) or loop in self.space.bounds.values():
            return False
        writes = [access for access in accesses_of(structure.inside(loop)) if access.writes]
        around = [access for access in nest.accesses if not structure.contains(loop, access.op)]
        if self._escaping_writes(around) or any(nest.accesses_to(w.view, around) for w in writes):
            return False
        return not self._dependence(loop)

    def _require_small(self, whole: list[Axis]) -> None:
        """Scratch memory is a cache block, or no larger than a buffer that the nest declares."""
        count = volume(whole)
        own = (op.result for op in self.nest.program if isinstance(op, ops.AllocOp))
        is_declared = any(self.flow.layout(b).count == count for b in own)
        is_declared |= set(whole) == set(self.tile)
        if not is_declared and count.interval[1] > sums_in_a_block(self.update):
            raise Declined("its iterations may depend on each other")


def sums_in_a_block(update: Update) -> int:
    return max(tuning().contraction_cache_bytes // 4 // size_in_bytes(update.type), 1)
