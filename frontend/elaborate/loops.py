"""`with`, `foreach` and `while`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers, Number
from choreo_dialect.ops.base import UNIT
from choreo_dialect.provenance import set_name
from choreo_dialect.types import BOOL, INDEX, BoundedType

from .. import syntax
from ..source import DEEPEST_NESTING
from .context import Part
from .errors import Rejected
from .scalars import Scalars
from .shapes import Shapes
from .spelling import count, names_in
from .values import POISON, Bounded, Component, Twins, WithVariable


def _names(binding: syntax.Binding) -> list[syntax.Name]:
    names = (binding.name, *(binding.components or ()))
    return [name for name in names if name and name.text != "_"]


@dataclass(eq=False, repr=False)
class Loops(Part):
    scalars: Scalars
    shapes: Shapes

    def guarded_condition(self, node: syntax.Expr) -> SSAValue:
        try:
            return self.scalars.condition(node)
        except Rejected:
            self.context.mark_invalid(names_in(node))
            return self.context.unknown(BOOL)

    def bounds(self, binding: syntax.Binding) -> list[SSAValue]:
        """The bound of each component. After an error there are none."""
        try:
            bounds = self.shapes.spliced([binding.bounds])
            if binding.components and len(binding.components) != len(bounds):
                names = count(len(binding.components), "name")
                self.errors.reject(
                    binding, "rank-mismatch", f"there are {names} for {count(len(bounds), 'bound')}"
                )
        except Rejected:
            return []
        return bounds

    def bind(self, binding: syntax.Binding, parts: Sequence[Bounded | WithVariable]) -> None:
        if not parts:
            for name in _names(binding):
                self.names.declare(name, POISON)
            return
        if binding.name and binding.name.text != "_":
            components = tuple(component for part in parts for component in part.components)
            self.names.declare(binding.name, parts[0]._replace(components=components))  # pyright: ignore[reportArgumentType]
        for name, part in zip(binding.components or (), parts, strict=False):
            if name.text != "_":
                self.names.declare(name, part)

    def name_variables(self, binding: syntax.Binding, variables: Sequence[SSAValue]) -> None:
        for axis, variable in enumerate(variables):
            if binding.components:
                set_name(variable, binding.components[axis].text)
            elif binding.name:
                set_name(variable, binding.name.text + (f".{axis}" if len(variables) > 1 else ""))

    def _open_with(
        self, stack: ExitStack, node: syntax.Node, bindings: list[syntax.Binding]
    ) -> ops.WithOp | None:
        all_bounds: list[list[SSAValue]] = []
        with self.context.scope(self.ir.block):  # a bound may use the variables before it
            for binding in bindings:
                all_bounds.append(bounds := self.bounds(binding))
                if binding is not bindings[-1]:
                    zero = self.ir.index(0)
                    self.bind(
                        binding, [Bounded((self.shapes.make_bounded(zero, b),)) for b in bounds]
                    )
        flat = [bound for bounds in all_bounds for bound in bounds]
        types = [BoundedType(poly.constant) for poly in self.meaning.polys(flat)]
        op = self.context.locate(node).add(ops.WithOp, flat, bodies=[types]) if flat else None
        stack.enter_context(self.context.scope(op.block if op else self.ir.block))
        variables = list(op.block.args) if op else []
        for binding, bounds in zip(bindings, all_bounds, strict=True):
            own, variables = variables[: len(bounds)], variables[len(bounds) :]
            self.name_variables(binding, own)
            self.bind(binding, [WithVariable((Component(variable),)) for variable in own])
        return op

    def _with_variable(self, name: syntax.Name) -> WithVariable:
        value = self.names.lookup(name)
        if not isinstance(value, WithVariable):
            self.errors.expected("a variable declared by `with`", value, name, "not-bounded")
        return value

    def with_block(self, node: syntax.With) -> None:
        with ExitStack() as stack:
            op = self._open_with(stack, node, node.bindings)
            for names in node.twins:
                try:
                    self._join(op, *names)
                except Rejected:
                    continue
            self.context.body(node.body)

    def _join(self, op: ops.WithOp | None, left: syntax.Name, right: syntax.Name) -> None:
        a, b = self._with_variable(left).components, self._with_variable(right).components
        if len(a) != len(b):
            message = (
                f"`{left.text}` has {count(len(a), 'component')} and `{right.text}` has {len(b)}"
            )
            self.errors.reject(left, "rank-mismatch", message)
        scope = [declared.value for declared in self.names.scopes[-1].values()]
        own = [c for value in scope if isinstance(value, WithVariable) for c in value.components]
        for pair in zip(a, b, strict=True):
            inner, other = sorted(pair, key=lambda component: component not in own)
            if op is None or inner not in own:
                self.errors.reject(
                    left, "misplaced", "`where` must name a variable of its own `with`"
                )
            old: Twins = inner.twins
            for component in own:
                component.twins = other.twins if component.twins is old else component.twins
            if other in own:
                positions = (op.block.args.index(c.declared) for c in pair)
                op.where = Integers((*(op.where.data if op.where else ()), *positions))
            else:
                x, y = (self.shapes.bound_of(component.declared) for component in pair)
                message = [f"`{left.text}` runs to ", x, f" and `{right.text}` to ", y]
                self.context.locate(left).check(
                    self.ir.compare("eq", x, y), "shape-mismatch", message
                )

    def foreach(self, node: syntax.Foreach) -> None:
        if len(self.context.around) + len(node.items) > DEEPEST_NESTING:
            self.errors.reject(node, "limit", f"loops are nested more than {DEEPEST_NESTING} deep")
        loops: dict[Component, ops.ForeachOp] = {}
        with ExitStack() as stack:
            for item in node.items:
                try:
                    loops |= self._open_loops(stack, item)
                except Rejected:
                    broken = self.ir.loop(self.ir.index(0), self.context.unknown(INDEX))
                    stack.enter_context(self.context.within("loop", broken.block))
            for hint in node.hints:
                try:
                    self._apply_hint(hint, loops)
                except Rejected:
                    continue
            self.context.body(
                node.body, None if loops else self.ir.add(ops.ScopeOp, bodies=[()]).block
            )

    def _open_loops(
        self, stack: ExitStack, item: syntax.Range | syntax.Binding
    ) -> dict[Component, ops.ForeachOp]:
        low = high = self.ir.index(0)
        step = 1
        if isinstance(item, syntax.Binding):
            if self._open_with(stack, item, [item]) is None:
                raise Rejected
            names = item.components or _names(item)
        else:
            names = [item.name]
            low, high = (self.scalars.index(end) if end else low for end in (item.low, item.high))
            step = self.scalars.constant(item.step, "a step") if item.step else 1
            if not 0 < step < 2**31:
                self.errors.reject(
                    item.step or item, "invalid-value", f"a step must be a positive int, not {step}"
                )
        loops: dict[Component, ops.ForeachOp] = {}
        for component in (c for name in names for c in self._with_variable(name).components):
            twins, declared = component.twins, component.declared
            if twins.running and twins.running[0] is not component:
                continue
            loop = loops[component] = self.context.locate(item).add(
                ops.ForeachOp,
                (declared, low, high),
                bodies=[[declared.type]],
                stride=Number.of(step),
            )
            loop.variable.name_hint = declared.name_hint
            stack.callback(setattr, twins, "running", twins.running)
            twins.running = component, loop.variable
            stack.enter_context(self.context.within("loop", loop.block))
        return loops

    def _apply_hint(self, hint: syntax.Hint, loops: dict[Component, ops.ForeachOp]) -> None:
        arguments, targets = hint.arguments, list(loops.values())[-1:]
        first = arguments[0] if arguments else None
        if isinstance(first, syntax.Name) and isinstance(
            named := self.names.lookup(first), WithVariable
        ):
            twins = [component.twins for component in named.components]
            targets = [loop for component, loop in loops.items() if component.twins in twins]
            arguments = arguments[1:]
        factors = [
            self.scalars.constant(argument, f"the factor of `{hint.name}`")
            for argument in arguments
        ]
        if any(factor < 1 for factor in factors):
            self.errors.reject(
                hint, "invalid-value", f"the factor of `{hint.name}` must be positive"
            )
        for loop in targets:
            if hint.name == "vectorize":
                loop.vectorize = UNIT
            else:
                loop.unroll = Number.of(factors[0] if factors else 0)

    def while_loop(self, node: syntax.While) -> None:
        with self.context.within("loop", self.ir.add(ops.LoopOp, bodies=[()]).block):
            finished = self.ir.negate(self.guarded_condition(node.condition))
            if ops.constant_of(finished) != 0:
                with self.ir.inside(self.context.locate(node).branch(finished).then.block):
                    self.ir.add(ops.BreakOp)
            self.context.body(node.body)
