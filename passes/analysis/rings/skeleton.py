"""A block reduced to what synchronises, and to the accesses that it must order."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import accumulate, combinations_with_replacement

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Atom

from ..roles import Roles, first_of, first_run
from ..uniformity import Dependence
from .assumptions import assumptions
from .builder import AgentBuilder
from .clocks import Clocks
from .instructions import Instruction, OnMemory, OnSlot, Tick, Verb, polys_read
from .sites import Overlaps, Touch
from .slicing import BLOCK_CODE, Slice


class Skeleton:
    """Raises Unfollowable."""

    def __init__(self, roles: Roles, dependence: Dependence, block: ops.ParallelOp) -> None:
        self.part = part = Slice(roles, dependence, block)
        self.agents = range(len(part.agents))
        clocks = Clocks(cache(lambda: assumptions(part.flow, block)))
        for op in (op for op in part.program if op in part.control and isinstance(op, ops.LOOPS)):
            if (end := part.flow.loops[op].counters[0].end) is not None:
                clocks.whole_lengths.add(end - end.offset)
        builders = [AgentBuilder(part, clocks, agent) for agent in self.agents]
        self.programs = [builder.build() for builder in builders]
        self.may_diverge = any(builder.names.may_diverge for builder in builders)
        self.clocks = clocks.all
        self.variables = frozenset(
            symbol
            for names in (builder.names for builder in builders)
            for symbol in (*names.variables.values(), *names.copies.values())
        )
        counters = (symbol for clock in self.clocks for symbol in (clock.done, clock.left))
        self.overlaps = Overlaps(frozenset([*self.variables, *counters]))
        lengths = (clock.length.atom for clock in self.clocks if clock.length and clock.is_long)
        self.sizes = frozenset(filter(None, lengths))
        """The trip counts that are one unknown each."""
        self.reread = self.sizes & self._atoms_read()
        """Those that matter after their loop."""

        starts = accumulate((event.length for event in part.events), initial=0)
        self.first_slot = dict(zip(part.events, starts, strict=False))
        self.slots = [(event, n) for event in part.events for n in range(event.length)]
        self.triggerers = [agents for event in part.events for agents in part.triggerers(event)]
        self.waiters = [self._waiters(event) for event, _ in self.slots]
        self.thresholds = [self._threshold(slot) for slot in range(len(self.slots))]
        self.longest_ring = max(event.length for event in part.events)

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for program in self.programs for instruction in program.code)

    @cached_property
    def harmless(self) -> frozenset[Touch]:
        """The touches of global buffers that no order could make a race of."""
        touches = (each.touch for each in self.instructions() if type(each) is OnMemory)
        sites = [touch.at(()) for touch in touches if touch.is_global]
        pairs = (
            (a, b)
            for a, b in combinations_with_replacement(sites, 2)
            if a.touch.root is b.touch.root and a.is_rival_of(b)
        )
        racing = {s for pair in pairs if not self.overlaps.are_apart(*pair) for s in pair}
        return frozenset(site.touch for site in sites if site not in racing)

    def _atoms_read(self) -> set[Atom]:
        read = (each for each in self.instructions() if type(each) is not Tick)
        pending = [poly for each in read for poly in polys_read(each)]
        atoms: set[Atom] = set()
        for poly in pending:
            pending += [p for atom in poly.atoms() if atom not in atoms for p in atom.operands()]
            atoms.update(poly.atoms())
        return atoms

    def _waiters(self, event: ops.EventOp) -> tuple[int, ...]:
        return tuple(
            agent
            for agent, program in enumerate(self.programs)
            if any(
                type(each) is OnSlot and each.event is event and each.action.verb is Verb.WAIT
                for each in program.code
            )
        )

    def _threshold(self, slot: int) -> int | None:
        """The N of `event<N>`, unless that is the number of triggerers anyway."""
        stated = self.slots[slot][0].threshold
        everyone = sum(self.weight(agent) for agent in self.triggerers[slot])
        return int(stated.value) if stated and stated.value != everyone else None

    def weight(self, agent: int) -> int:
        return self.part.agents[agent].bit_count()

    def name_of(self, agent: int) -> str:
        """`team g=1`, or `team (g=0, t=0)` for a part of a group."""
        part, threads = self.part, self.part.agents[agent]
        if agent == BLOCK_CODE:
            return "the block's code"
        regions = [r for r in part.regions if part.roles.everyone(r) & threads]
        nest = part.roles.nest(regions[0])
        group, lane = divmod(first_of(threads), nest.width)
        run = first_run(threads)
        lanes = f"{lane}" if len(run) == 1 else f"{lane}..{lane + len(run) - 1}"
        lanes += ", .." * (len(run) < threads.bit_count())
        names = {"group": "group ", "thread": "thread "}
        for region in reversed(regions):
            symbol, *others = (counter.symbol for counter in part.flow.loops[region].counters)
            if not others and symbol.name.isidentifier():
                names[str(region.at_level)] = f"{symbol.name}="
        labels = [f"{names['group']}{group}"] * (nest.groups > 1)
        if threads != nest.group(group) or not labels:
            labels.append(names["thread"] + lanes)
        return f"team {labels[0]}" if len(labels) == 1 else f"team ({', '.join(labels)})"
