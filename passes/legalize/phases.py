"""Keeping each instance's values across the phases that `choreo-split-barriers` makes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.engine import SCRATCHPADS
from choreo_dialect.traversal import ancestors, defining_block, move_before, replace, users, walk
from choreo_dialect.types import SLOTS, PointerType, element_type, is_float, spanned

from ..common.teams import instance_number


class Phases:
    """The phases of a region. Ops move in with stale operands, which `connect` then repairs."""

    def __init__(self, region: ops.ParallelOp, builder: Builder) -> None:
        self.region = region
        self.builder = builder
        self.phases: dict[ops.ParallelOp, None] = {}
        self.count = self._product(region.counts)
        self._arrays: dict[SSAValue, SSAValue] = {}
        self._flat_arrays: set[SSAValue] = set()
        """Arrays of buffers whose size differs between the instances."""
        # A buffer can escape into a later phase through a pointer or a deferred copy.
        self._buffers_escape = any(
            isinstance(op, ops.DeferOp)
            or (isinstance(op, ops.StoreOp) and isinstance(op.value.type, PointerType))
            for op in walk(region)
        )

    def _product(self, values: Iterable[SSAValue]) -> SSAValue:
        return reduce(lambda a, b: self.builder.binary("mul", a, b), values, self.builder.index(1))

    def add(self) -> ops.ParallelOp:
        region = self.region
        phase = self.builder.add(
            ops.ParallelOp, region.counts, bodies=[region.block.arg_types], level=region.level
        )
        phase.warpgroup = region.warpgroup
        for new, old in zip(phase.block.args, region.block.args, strict=True):
            new.name_hint = old.name_hint
        self.phases[phase] = None
        return phase

    def instance(self, phase: ops.ParallelOp) -> SSAValue:
        return instance_number(phase, self.builder)

    def _phase_of(self, value: SSAValue) -> ops.ParallelOp | None:
        """The phase at whose top `value` is defined; the region itself for its variables."""
        owner = value.owner
        block = owner if isinstance(owner, Block) else owner.parent
        parent = block and block.parent_op()
        is_variable = isinstance(value, BlockArgument)
        if not isinstance(parent, ops.ParallelOp):
            return None
        return parent if (parent is self.region if is_variable else parent in self.phases) else None

    def are_outside(self, values: Iterable[SSAValue]) -> bool:
        return not any(map(self._phase_of, values))

    def invariant_ops(self, values: Sequence[SSAValue]) -> list[Operation] | None:
        """The ops in the region that compute `values`, if they could all run before it."""
        needed: dict[Operation, None] = {}

        def collect(value: SSAValue) -> bool:
            parent, op = defining_block(value).parent_op(), value.owner
            if op in needed or not parent or self.region not in (parent, *ancestors(parent)):
                return True
            if not (
                isinstance(op, ops.PureOp) and op.is_speculatable and all(map(collect, op.operands))
            ):
                return False
            needed[op] = None
            return True

        return list(needed) if all(map(collect, values)) else None

    def run_once(self, op: Operation, instance: SSAValue) -> None:
        """Rewrite an op that was moved out of the region to use the values of `instance`."""
        self.builder.before(op)
        self._mend(walk(op), None, instance, {})

    def connect(self) -> None:
        builder = self.builder
        for phase in self.phases:
            for op in list(phase.block.ops):
                if isinstance(op, ops.SlotsOp):
                    self._spread_slots(op, phase)
                elif (
                    isinstance(op, ops.AllocOp)
                    and self._buffers_escape
                    and self.are_outside(op.sizes)
                ):
                    self._array(op.result)
        for phase in reversed(self.phases):  # so that the ops it clones are still unrepaired
            builder.at_start(phase.block).location = phase.location
            known: dict[SSAValue, SSAValue] = dict(
                zip(self.region.block.args, phase.block.args, strict=True)
            )
            inside = walk(phase)[1:]
            self._mend(inside, phase, self.instance(phase), known)
        for buffer, array in self._arrays.items():
            op, phase = buffer.owner, self._phase_of(buffer)
            if isinstance(op, ops.AllocOp) and phase:
                builder.before(op)
                replace(op, self._own_buffer(array, list(op.sizes), self.instance(phase)))

    def _spread_slots(self, op: ops.SlotsOp, phase: ops.ParallelOp) -> None:
        """Make one set of slots serve all instances."""
        builder, each = self.builder, op.count
        for user in users(op.result):
            own = next((parent for parent in ancestors(user) if parent in self.phases), None)
            if isinstance(own, ops.ParallelOp):  # the others run as instance 0
                first = builder.before(user).binary("mul", self.instance(own), each)
                user.operands[1] = builder.binary("add", first, user.operands[1])
        op.operands[0] = builder.before(phase, like=op).binary("mul", self.count, each)
        move_before(op, phase)

    def _mend(
        self,
        users: list[Operation],
        phase: Operation | None,
        instance: SSAValue,
        known: dict[SSAValue, SSAValue],
    ) -> None:
        for user in users:
            for position, value in enumerate(list(user.operands)):
                home = self._phase_of(value)
                if home is not None and home is not phase and value.type != SLOTS:
                    user.operands[position] = self._value(value, instance, known)

    def value_for(self, value: SSAValue, instance: SSAValue) -> SSAValue:
        """Emit, outside any phase, what `value` is for an instance."""
        return self._value(value, instance, {})

    def _value(
        self, value: SSAValue, instance: SSAValue, known: dict[SSAValue, SSAValue]
    ) -> SSAValue:
        if value in known or self._phase_of(value) is None:
            return known.get(value, value)
        builder, op = self.builder, value.owner
        if isinstance(value, BlockArgument):
            counts = self.region.counts
            result = builder.binary("div", instance, self._product(counts[value.index + 1 :]))
            result = builder.binary("rem", result, counts[value.index]) if value.index else result
        elif isinstance(op, ops.PureOp) and not _is_costly(op):
            operands = {o: self._value(o, instance, known) for o in op.operands}
            result = builder.insert(op.clone(operands)).results[0]
        elif isinstance(op, ops.AllocOp):
            array = self._array(value)
            result = self._own_buffer(
                array, [self._value(s, instance, known) for s in op.sizes], instance
            )
        else:
            result = builder.load(self._array(value), [instance])
        known[value] = result
        return result

    def _own_buffer(self, array: SSAValue, sizes: list[SSAValue], instance: SSAValue) -> SSAValue:
        builder = self.builder
        own = builder.pick(array, instance)
        if array not in self._flat_arrays:
            return own
        strides = [self._product(sizes[axis + 1 :]) for axis in range(len(sizes))]
        return builder.strided(own, builder.index(0), sizes, strides)

    def _array(self, value: SSAValue) -> SSAValue:
        """The array that holds `value` for each instance. The defining phase writes to it."""
        if value in self._arrays:
            return self._arrays[value]
        op, phase = value.owner, self._phase_of(value)
        assert isinstance(op, Operation) and isinstance(phase, ops.ParallelOp)
        builder = self.builder
        saved = builder.block, builder.anchor, builder.location
        builder.before(phase, like=op)
        if not isinstance(op, ops.AllocOp):
            array = builder.alloc(value.type, [self.count], "local")
            builder.after(op).store(array, [self.instance(phase)], value)
        else:
            uniform = self.are_outside(op.sizes)
            sizes = list(op.sizes) if uniform else [self._largest(op.sizes)]
            array = builder.alloc(element_type(value), [self.count, *sizes], spanned(value).storage)
            if not uniform:
                self._flat_arrays.add(array)
        assert isinstance(array.owner, ops.AllocOp)
        array.name_hint, array.owner.per_instance = value.name_hint, UNIT
        if isinstance(op, ops.AllocOp) and op.place and op.place.data in SCRATCHPADS:
            array.owner.place = op.place
        builder.block, builder.anchor, builder.location = saved
        self._arrays[value] = array
        return array

    def _largest(self, sizes: Sequence[SSAValue]) -> SSAValue:
        builder = self.builder
        largest = builder.variable(builder.index(1))
        loop = builder.loop(builder.index(0), self.count)
        with builder.inside(loop.block):
            count = self._product([self.value_for(size, loop.variable) for size in sizes])
            builder.store(largest, (), builder.binary("max", builder.load(largest), count))
        return builder.load(largest)


def _is_costly(op: Operation) -> bool:
    """Whether loading the op's result beats computing it again."""
    return isinstance(op, ops.MathOp) or (isinstance(op, ops.BinaryOp) and is_float(op.result.type))
