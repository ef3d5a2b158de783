from collections.abc import Iterable
from itertools import pairwise

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT, shared_per
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import ancestors, enclosing, erase, find, move_to_end
from choreo_dialect.types import BOOL, INDEX, is_integer

from ..analysis.roles import Roles, Threads, constant_count, first_of, span
from ..analysis.uniformity import VOLATILE, Dependence
from ..analysis.values import ValueFlow
from ..base import FunctionPass
from ..common.teams import decode_instance, dissolve, table_entry
from ..legalize.events import count_arrivals, hoist_events, hoist_shared, new_gate, parties_of

_CUTS = (ops.SignalOp, ops.BarrierOp, ops.OnceOp, ops.ResetOp)


class InterleaveTeams(FunctionPass):
    """Run the threads of a region with events as fibers, one for each role in each group.

    A role is a run of threads that take the same path to every trigger, wait and barrier. Within
    a fiber they remain one region, which is cut at those statements and so becomes loops. A
    barrier among several fibers becomes an event.
    """

    name = "choreo-interleave-teams"
    needs = ("map-levels", "lower-futures", "lower-fragments", "lower-shapes")
    reaches = ops.Stage.LOWERED

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        return self.needs if self.is_due(function) else ()

    def is_due(self, function: ops.FuncOp) -> bool:
        return any(not event.arrivals for event in find(function, ops.EventOp))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not self.is_due(function):
            return
        blocks = [r for r in find(function, ops.ParallelOp) if level_at(r) is None]
        for block in (block for block in blocks if find(block, ops.EventOp)):
            hoist_events(block)
            tops = [r for r in find(block, ops.ParallelOp) if level_at(r) is Level.BLOCK]
            tops = [top for top in tops if find(top, (ops.SignalOp, ops.ResetOp))]
            for top in tops:
                hoist_shared(top, diagnostics)
            flow = ValueFlow(function, distinct_arguments=False)
            roles, dependence = Roles(flow), Dependence(flow.structure)
            for event in find(block, ops.EventOp):
                count_arrivals(roles, event)
            nests = [_Fibers(roles, dependence, top, diagnostics) for top in tops]
            if diagnostics.has_errors:
                return
            for nest in nests:
                nest.build(block)
                fibers = f"{nest.fibers} fiber{'s' * (nest.fibers != 1)}"
                self.remark(diagnostics, nest.top, f"its teams take turns as {fibers}")
            for event in find(block, ops.EventOp):
                event.threads = Number.of(max((nest.nest.size for nest in nests), default=1))


class _Fibers:
    """Plans on the analyses first, as building outdates them."""

    def __init__(
        self, roles: Roles, dependence: Dependence, top: ops.ParallelOp, diagnostics: Diagnostics
    ) -> None:
        self.roles, self.dependence, self.top = roles, dependence, top
        self.nest, self.builder = roles.nest(top), Builder.around(top)
        self.cuts = find(top, _CUTS)
        self.parties: dict[Operation, list[Threads]] = {
            op: parties_of(roles, dependence, op, diagnostics)
            for op in self.cuts
            if not isinstance(op, ops.SignalOp)
        }
        regions = [r for r in find(top, ops.ParallelOp) if r.at_level is Level.THREAD]
        self.starts = {
            r: self._role_starts(r) for r in regions if find(r, _CUTS) and roles.knows(r)
        }
        """For each thread region, where each role begins, and where the last one ends."""
        self.fibers = self.nest.groups * max((len(s) - 1 for s in self.starts.values()), default=1)
        self.gates: dict[tuple[Threads, ...], ops.EventOp] = {}

    def _role_starts(self, region: ops.ParallelOp) -> list[int]:
        roles, flow, dependence = self.roles, self.roles.flow, self.dependence
        count, width = constant_count(flow, region) or 0, self.nest.width
        steps = [*find(region, _CUTS), *find(region, ops.ExitOp)]
        around = (
            op for step in steps for op in ancestors(step) if flow.structure.contains(region, op)
        )
        values = [value for op in dict.fromkeys(around) for value in op.operands]
        values += [ops.slot_of(op.slot).index for op in find(region, ops.SignalOp)]
        starts = {0, count}
        for value in (v for v in values if dependence.of([v]) & (Level.THREAD | VOLATILE)):
            if not is_integer(value.type):
                return list(range(count + 1))
            if value.type == BOOL:
                cases = roles.cases(region, flow.formula(value)).items()
            else:
                cases = roles.cases(region, flow.poly(value)).items()
            for rest, threads in cases:
                if roles.dependence_of(rest.symbols, dependence) & (Level.THREAD | VOLATILE):
                    return list(range(count + 1))
                changes = threads ^ (threads << 1)
                starts.update(n % width for n in range(changes.bit_length()) if changes >> n & 1)
        return sorted(start for start in starts if start <= count)

    def build(self, block: ops.ParallelOp) -> None:
        builder, top, width = self.builder, self.top, self.nest.width
        group = builder.index(0)
        if top.at_level is Level.GROUP:
            group = self._enter_fibers(top, self.nest.groups, "group")
            self._restrict(top, group, builder.index(1))
        base = builder.binary("mul", group, builder.index(width))
        members: dict[Operation | None, tuple[SSAValue, SSAValue]] = {
            top: (base, builder.index(width))
        }
        for region, starts in self.starts.items():
            role = self._enter_fibers(region, len(starts) - 1, "role")
            first = table_entry(starts[:-1], role, builder)
            count = table_entry([b - a for a, b in pairwise(starts)], role, builder)
            members[region] = builder.binary("add", base, first), count
            self._restrict(region, first, count)
        for op in self.cuts:
            region = enclosing(op, ops.ParallelOp)
            builder.before(op)
            self._lower(op, block, group, members[region], self.starts.get(region or top))
        for team in find(top, ops.TeamOp):
            dissolve(team)

    def _enter_fibers(self, region: ops.ParallelOp, count: int, name: str) -> SSAValue:
        builder = self.builder.before(region)
        if count == 1:
            return builder.index(0)
        fibers = builder.insert(ops.ConcurrentOp(builder.index(count)))
        move_to_end(region, fibers.block)
        builder.before(region)
        fibers.block.args[0].name_hint = name
        return fibers.block.args[0]

    def _restrict(self, region: ops.ParallelOp, first: SSAValue, count: SSAValue) -> None:
        """Leave `region` only `count` of its instances. The builder ends up before it."""
        builder, variables = self.builder, list(region.block.args)
        offset = region.block.insert_arg(INDEX, len(variables))
        number = builder.at_start(region.block).binary("add", first, offset)
        offset.name_hint = variables[-1].name_hint
        decode_instance(variables, region.counts, number, builder)
        for variable in variables:
            region.block.erase_arg(variable)
        region.operands = [count]
        builder.before(region)

    def _lower(
        self,
        op: Operation,
        block: ops.ParallelOp,
        group: SSAValue,
        members: tuple[SSAValue, SSAValue],
        starts: list[int] | None,
    ) -> None:
        builder, parties = self.builder, self.parties.get(op, [])
        per_group = shared_per(op) is Level.GROUP
        by_group = [
            self._party_in(parties, n) if per_group else sum(parties)
            for n in range(self.nest.groups)
        ]
        statements: list[Operation] = [op]
        if isinstance(op, ops.SignalOp):
            op.operands = [op.slot, *members]
        elif isinstance(op, ops.BarrierOp):
            statements = []
            if not all(self._is_one_fiber(party, starts) for party in parties):
                slots = tuple(by_group if per_group else parties)
                if slots not in self.gates:
                    self.gates[slots] = new_gate(block, [party.bit_count() for party in slots])
                number = group if per_group else builder.index(0)
                slot = builder.insert(ops.EventSlotOp(self.gates[slots].result, number)).result
                statements = [
                    builder.insert(kind(slot, members)) for kind in (ops.TriggerOp, ops.AwaitOp)
                ]
            op.per, op.implied = Level.GROUP.word, UNIT
            if not starts:
                erase(op)
        else:
            leader = table_entry([max(first_of(party), 0) for party in by_group], group, builder)
            leads = builder.compare("eq", members[0], leader)
            if all(self._is_one_fiber(party, starts) for party in parties):
                leads = builder.constant(1, BOOL)
            body = list(op.block.ops) if isinstance(op, ops.OnceOp) else [op]
            statements = [branch := builder.branch(leads)]
            for inner in body:
                move_to_end(inner, branch.then.block)
            if isinstance(op, ops.OnceOp):
                erase(op)
        for statement in statements if starts else ():
            once = builder.before(statement).add(ops.OnceOp, bodies=[()], per=Level.GROUP.word)
            move_to_end(statement, once.block)

    def _party_in(self, parties: list[Threads], group: int) -> Threads:
        return next((party for party in parties if party & self.nest.group(group)), 0)

    def _is_one_fiber(self, party: Threads, starts: list[int] | None) -> bool:
        base = first_of(party) // self.nest.width * self.nest.width
        runs = pairwise(starts or (0, self.nest.width))
        return any(party == span(base + first, end - first) for first, end in runs)
