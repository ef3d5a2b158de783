"""`parallel`, clusters, `inthreads`, and the hints on a launch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import product
from choreo_dialect.attributes import Number
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import flag
from choreo_dialect.ops.parallel import implied_level
from choreo_dialect.types import INDEX, STREAM

from .. import syntax
from .context import Part, Region
from .errors import Rejected
from .loops import Loops
from .scalars import Scalars
from .shapes import Shapes, is_whole
from .spelling import descendants
from .values import Bounded, Stream

LAUNCH_HINTS = {"launch_bounds": 3, "maxnreg": 1}
"""The attributes of a region, each with the most arguments that it takes."""
_LARGEST_CLUSTER = 8


@dataclass(eq=False, repr=False)
class Regions(Part):
    scalars: Scalars
    shapes: Shapes
    loops: Loops

    def parallel(self, node: syntax.Parallel, hints: Sequence[syntax.Hint] = ()) -> None:
        if node.level == "cluster":
            self._cluster(node, hints)
        else:
            self._region(node, node.level, hints)

    def _region(
        self,
        node: syntax.Parallel,
        stated: str | None,
        hints: Sequence[syntax.Hint],
        cluster: tuple[syntax.Binding, SSAValue | None] | None = None,
        launches: Sequence[syntax.Hint] = (),
    ) -> None:
        launches = [*launches, *filter(None, [node.launch])]
        stream = self._stream(launches)
        min_blocks = self._min_blocks(hints)
        level = self._level(node, stated)
        outer = self.context.levels
        misplaced = outer and level <= outer[-1]
        if misplaced:
            message = f"a {level}-level region cannot stand inside a {outer[-1]}-level one"
            order = "there are three levels: block, group and thread, from the outside in"
            self.errors.error(node, "misplaced", f"{message}; {order}")
        counts = bounds = self.loops.bounds(node.binding)
        if misplaced or not bounds:
            counts = [self.context.unknown(INDEX) for _ in bounds or [None]]
        op = self.context.locate(node).add(
            ops.ParallelOp,
            counts,
            bodies=[[INDEX] * len(counts)],
            level=level.word if stated and not misplaced else None,
            warpgroup=flag(stated == "group-4" and not misplaced),
            min_blocks=Number.of(min_blocks) if min_blocks else None,
            stream=None if stream is None else Number.of(stream),
            asynchronous=flag(not outer and any(hint.name == "async" for hint in launches)),
        )
        variables = op.block.args[: len(bounds)]
        self.loops.name_variables(node.binding, variables)
        instances = product(self.meaning.polys(counts)) if counts is bounds else None
        region = Region(node, op, level, stated == "group-4", instances)
        self.context.regions.append(region)
        with self.context.within(region, op.block), self.context.scope(op.block):
            if cluster:
                size = cluster[1] and ops.constant_of(cluster[1])
                op.cluster = Number.of(size) if size else None
                self._bind_cluster(*cluster, variables)
            parts = map(self.shapes.make_bounded, variables, bounds)
            self.loops.bind(node.binding, [Bounded((part,)) for part in parts])
            self.context.body(node.body)

    def _level(self, node: syntax.Parallel, stated: str | None) -> Level:
        if stated:
            return Level.named(stated.removesuffix("-4"))
        inner = descendants(node.body, syntax.Statement)
        has_inner = any(isinstance(statement, syntax.Parallel) for statement in inner)
        return implied_level(bool(self.context.levels), has_inner)

    def _stream(self, launches: Sequence[syntax.Hint]) -> int | None:
        """The position of the parameter that an outermost region is launched on."""
        if self.context.levels:
            for hint in launches:
                message = "only an outermost `parallel` is launched, so only it takes this"
                self.errors.error(hint, "misplaced", message)
            return None
        for node in (argument for hint in launches for argument in hint.arguments):
            with suppress(Rejected):
                if not isinstance(value := self.context.value(node), Stream):
                    self.errors.expected("a stream", value, node)
                return value.parameter.index
        return next((a.index for a in self.ir.function.block.args if a.type == STREAM), None)

    def _min_blocks(self, hints: Sequence[syntax.Hint]) -> int | None:
        """Check the hints, and give the one that is used: how many blocks share a processor."""
        blocks = None
        for hint in hints:
            try:
                values = self._hint_values(hint)
            except Rejected:
                continue
            if hint.name == "launch_bounds" and len(values) > 1:
                blocks = values[1]
        return blocks

    def _hint_values(self, hint: syntax.Hint) -> list[int | None]:
        if self.context.levels:
            message = f"`{hint.name}` must stand before an outermost `parallel`"
            self.errors.reject(hint, "misplaced", message)
        if not 0 < len(hint.arguments) <= (most := LAUNCH_HINTS[hint.name]):
            wanted = "one constant" if most == 1 else f"1 to {most} constants"
            self.errors.reject(hint, "invalid-value", f"`{hint.name}` takes {wanted}")
        what = f"an argument of `{hint.name}`"
        values = [None if is_whole(a) else self.scalars.constant(a, what) for a in hint.arguments]
        if any(value is not None and not 0 <= value < 2**31 for value in values):
            self.errors.reject(hint, "invalid-value", f"{what} must be an int, and not negative")
        return values

    def _cluster(self, node: syntax.Parallel, hints: Sequence[syntax.Hint]) -> None:
        """A cluster adds no blocks: it is a hint on their region, which gives its variable."""
        match node.body.statements:
            case [syntax.Annotated(statements=inner) as annotated] if all(
                hint.name in LAUNCH_HINTS for hint in annotated.attributes
            ):
                hints = [*hints, *annotated.attributes]
            case inner:
                pass
        match inner:
            case [syntax.Parallel(level="block" | None) as blocks] if not self.context.levels:
                cluster = node.binding, self._cluster_size(node.binding)
                self._region(blocks, "block", hints, cluster, [*filter(None, [node.launch])])
            case [syntax.Invalid()]:
                raise Rejected
            case _:
                message = "a cluster is an outermost region, and holds only a `: block` region"
                self.errors.reject(node, "misplaced", message)

    def _cluster_size(self, binding: syntax.Binding) -> SSAValue | None:
        bounds = self.loops.bounds(binding)
        sizes = [poly.constant for poly in self.meaning.polys(bounds)]
        if len(sizes) == 1 and sizes[0] in range(1, _LARGEST_CLUSTER + 1):
            return bounds[0]
        if bounds:
            message = f"the size of a cluster is one constant from 1 to {_LARGEST_CLUSTER}"
            self.errors.error(binding.bounds, "invalid-value", message)
        return None

    def _bind_cluster(
        self, binding: syntax.Binding, size: SSAValue | None, blocks: Sequence[SSAValue]
    ) -> None:
        if size is None or not blocks:
            self.loops.bind(binding, [])
            return
        member = self.ir.binary("rem", blocks[0], size)
        self.loops.name_variables(binding, [member])
        self.loops.bind(binding, [Bounded((self.shapes.make_bounded(member, size),))])

    def team(self, node: syntax.InThreads) -> None:
        condition = self.loops.guarded_condition(node.condition)
        statements = descendants(node.body, syntax.Statement)
        if not node.asynchronous and any(isinstance(s, syntax.Dma) and s.tma for s in statements):
            self._team_barrier(node)
        team = self.context.locate(node).insert(ops.TeamOp(condition))
        self.context.body(node.body, team.block)
        if not node.asynchronous:
            self._team_barrier(node)

    def _team_barrier(self, node: syntax.InThreads) -> None:
        self.context.locate(node).add(ops.BarrierOp, per=Level.BLOCK.word, team=flag(True))
