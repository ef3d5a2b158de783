"""Performs the agents' actions in an order that their events and barriers allow.

Counters only grow, so every schedule ends in the same state and has the same happens-before
relation. That is kept as sets: for each agent and each generation, the bits of the journal whose
latest run is not known to come before it. Unlike vector clocks, these have finitely many values.
"""

from __future__ import annotations

from collections import deque
from copy import copy
from functools import reduce

from xdsl.ir import SSAValue

from choreo_dialect import ops

from .instructions import Action, Verb
from .journal import Access, Counters, Journal, Misuse, Step, bits_of
from .skeleton import Skeleton
from .slicing import BLOCK_CODE

_EVERYTHING = -1


class Slot:
    """`triggered` and `waited` count by agent. `ignorance` and `copies` are by generation."""

    __slots__ = (
        "arrived",
        "complete",
        "copies",
        "early",
        "ignorance",
        "is_now",
        "triggered",
        "waited",
        "was",
    )

    def __init__(self, agents: int, complete: int) -> None:
        self.complete = complete
        self.triggered, self.waited = [complete] * agents, [0] * agents
        self.arrived = 0
        """For `event<N>`, the threads that have triggered the open generation."""
        self.was = self.is_now = 0
        """The bits of the arrivals at the last complete generation, and at the open one."""
        self.ignorance: dict[int, int] = {}
        self.copies: dict[int, Step] = {}
        """Bound copies that nobody has waited for."""
        self.early: tuple[Step, ...] = ()
        """A trigger that may come too soon, which is no fault for as long as nobody waits."""

    def copy(self) -> Slot:
        other = Slot(0, self.complete)
        other.triggered, other.waited = self.triggered.copy(), self.waited.copy()
        other.arrived, other.was, other.is_now = self.arrived, self.was, self.is_now
        other.ignorance, other.copies = self.ignorance.copy(), self.copies.copy()
        other.early = self.early
        return other


class Machine:
    def __init__(self, skeleton: Skeleton, journal: Journal) -> None:
        self.skeleton, self.journal = skeleton, journal
        self.queues = [deque[tuple[Action, Counters]]() for _ in skeleton.agents]
        self.ignorance = [0 for _ in skeleton.agents]
        """What not all threads of an agent are ordered after."""
        self.own = [0 for _ in skeleton.agents]
        """Of that, what its threads have done apart: a trigger or a barrier publishes it."""
        self.flying: dict[tuple[int, SSAValue], int] = {}
        self.slots = [self._fresh(slot) for slot in range(len(skeleton.slots))]

    def _fresh(self, slot: int) -> Slot:
        return Slot(len(self.queues), int(self.skeleton.slots[slot][0].ready is not None))

    def copy(self) -> Machine:
        other = copy(self)
        other.queues = [queue.copy() for queue in self.queues]
        other.ignorance, other.own = self.ignorance.copy(), self.own.copy()
        other.flying, other.slots = self.flying.copy(), [slot.copy() for slot in self.slots]
        return other

    def key(self) -> object:
        """Equal for two machines that will behave alike. It assumes that no slot has run ahead."""
        skeleton, ignorance = self.skeleton, self._ignorance_that_matters()
        open_bits = reduce(int.__or__, ignorance)
        slots = (
            (
                *(slot.triggered[agent] - slot.complete for agent in triggerers),
                *(min(slot.complete - slot.waited[agent], 2) for agent in waiters),
                *(slot.ignorance.get(slot.complete - n, _EVERYTHING) & open_bits for n in (0, 1)),
                *(min(slot.complete - generation, 2) for generation in slot.copies),
                (slot.arrived, slot.was & open_bits, slot.is_now, bool(slot.early)),
            )
            for slot, triggerers, waiters in zip(
                self.slots, skeleton.triggerers, skeleton.waiters, strict=True
            )
        )
        queues = tuple(map(tuple, self.queues))
        return queues, tuple(slots), *ignorance, *self.own, frozenset(self.flying.items())

    def outline(self) -> object:
        """All that `key` tells apart, but for what the agents and the generations do not know."""
        slots = (
            (
                *(slot.triggered[agent] - slot.complete for agent in triggerers),
                *(min(slot.complete - slot.waited[agent], 2) for agent in waiters),
                *(slot.complete - generation for generation in sorted(slot.ignorance)),
                tuple(min(slot.complete - generation, 2) for generation in slot.copies),
                (slot.arrived, slot.was, slot.is_now, bool(slot.early)),
            )
            for slot, triggerers, waiters in zip(
                self.slots, self.skeleton.triggerers, self.skeleton.waiters, strict=True
            )
        )
        queues = tuple(map(tuple, self.queues))
        return queues, tuple(slots), *self.own, frozenset(self.flying.items())

    def join(self, earlier: list[int] | None) -> list[int]:
        """Forget what machines of this outline did not know. Gives the same for the next one."""
        places = [(slot.ignorance, n) for slot in self.slots for n in sorted(slot.ignorance)]
        own = [*self.ignorance, *(table[n] for table, n in places)]
        joined = [a | b for a, b in zip(own, earlier or own, strict=True)]
        self.ignorance = joined[: len(self.ignorance)]
        for (table, n), bits in zip(places, joined[len(self.ignorance) :], strict=True):
            table[n] = bits
        return joined

    def _ignorance_that_matters(self) -> list[int]:
        """An agent that waits for all others to end will know all that any of them does."""
        heads = (queue[0][0] if queue else None for queue in self.queues)
        has_ended = [
            bool(h and h.verb is Verb.END and len(h.party) == len(self.queues)) for h in heads
        ]
        pairs = list(zip(self.ignorance, has_ended, strict=True))
        common = reduce(int.__and__, (bits for bits, is_out in pairs if not is_out), _EVERYTHING)
        return [common if is_out and not common & ~bits else bits for bits, is_out in pairs]

    def run(self) -> None:
        """Until no agent can go on."""
        is_moving = True
        while is_moving:
            is_moving = False
            for agent, queue in enumerate(self.queues):
                while queue and self._perform(agent, *queue[0]):
                    queue.popleft()
                    is_moving = True

    def end_scope(self, slots: range) -> None:
        for number in slots:
            slot = self.slots[number]
            for generation, bind in slot.copies.items():
                is_complete = generation < slot.complete
                self.journal.note(Misuse.UNAWAITED if is_complete else Misuse.UNTRIGGERED, bind)
            self.slots[number] = self._fresh(number)
            for key in [key for key in self.journal.arrivals if key[0] == number]:
                del self.journal.arrivals[key]

    def awaited(self, agent: int, action: Action) -> int:
        """The block's code waits as each of its threads."""
        counts = self.slots[action.slot].waited
        return max(max(counts) if agent == BLOCK_CODE else counts[agent], action.skips_to)

    def _perform(self, agent: int, action: Action, counters: Counters) -> bool:
        verb = action.verb
        if verb is Verb.MEET or verb is Verb.END:
            return self._meet(agent, action)
        if verb is Verb.WAIT and self.awaited(agent, action) >= self.slots[action.slot].complete:
            return False
        if verb is Verb.LOSE or (action.slot >= 0 and self._is_ambiguous(agent, action)):
            return False
        step = self.journal.step(agent, action, counters)
        if verb is Verb.TOUCH:
            self._touch(step)
        elif verb is Verb.WAIT:
            self._wait(step)
        elif verb is Verb.TRIGGER:
            self._trigger(step)
        elif verb is Verb.BIND:
            self._bind(step)
        elif verb is Verb.RESET:
            self.end_scope(
                range(action.slot, action.slot + self.skeleton.slots[action.slot][0].length)
            )
        elif verb is Verb.ROTATE:
            held = [self.flying.pop((agent, future), 0) for future in action.futures]
            for future, bits in zip(action.futures, held[1:] + held[:1], strict=True):
                self.flying.update({(agent, future): bits} if bits else {})
        else:
            bits = self._landed(step)
            self.own[agent] |= bits if verb is Verb.FINISH else 0
            if self.skeleton.weight(agent) <= 1:
                self._publish(agent)
        return True

    def _landed(self, step: Step) -> int:
        bits = 0
        for future in step.action.futures:
            bits |= self.flying.pop((step.agent, future), 0)
        return bits

    # Order

    def _happen(self, bits: int) -> None:
        """Something runs again, so nothing is ordered after its latest run."""
        self.ignorance = [each | bits for each in self.ignorance]
        for slot in self.slots:
            for generation in slot.ignorance:
                slot.ignorance[generation] |= bits
        for future, held in self.flying.items():
            self.flying[future] = held & ~bits

    def _done_by(self, agent: int, bits: int, *, together: bool) -> None:
        self._happen(bits)
        if together or self.skeleton.weight(agent) <= 1:
            self.ignorance[agent] &= ~bits
        else:
            self.own[agent] |= bits

    def _publish(self, agent: int) -> None:
        self.ignorance[agent] &= ~self.own[agent]
        self.own[agent] = 0

    def _meet(self, agent: int, action: Action) -> bool:
        queues, party = self.queues, action.party
        if len(party) > 1 and not all(queues[a] and queues[a][0][0] == action for a in party):
            return False
        for member in party:
            self._publish(member)
        if len(party) > 1:
            common = reduce(int.__and__, (self.ignorance[member] for member in party))
            steps = [self.journal.step(member, *queues[member][0]) for member in party]
            earlier = [previous for step in steps for previous in step.after]
            for step in steps:
                step.after, self.ignorance[step.agent] = earlier, common
                if step.agent != agent:
                    queues[step.agent].popleft()
        return True

    def _touch(self, step: Step) -> None:
        journal, agent, site = self.journal, step.agent, step.action.site
        assert site is not None
        if site not in journal.rivals:
            journal.meet(site)
        touch = site.touch
        filled = 0 if touch.writes else journal.fillers[site] & ~self.ignorance[agent]
        bit = journal.site_bit(site, filled)
        access = Access(step, site, filled)
        for rival in bits_of(journal.rivals[site] & self.ignorance[agent]):
            journal.unordered.setdefault((rival, bit), (journal.accesses[rival], access))
        if touch.by.threads and not touch.is_bound and journal.rivals[site] & bit:
            journal.unordered.setdefault((bit, bit), (access, access))
        journal.accesses[bit] = access
        bits = bit | journal.first_run_bit(site)
        if not step.action.futures:
            return self._done_by(agent, bits, together=not touch.by.threads)
        self._happen(bits)
        self.own[agent] &= ~bits
        # A copy's wait has a barrier after it, but each thread waits for a product by itself.
        for waiter in [agent] if isinstance(touch.op, ops.DmaOp) else touch.by.party:
            key = waiter, step.action.futures[0]
            self.flying[key] = self.flying.get(key, 0) | bits

    # Events

    def _wait(self, step: Step) -> None:
        journal, agent, number = self.journal, step.agent, step.action.slot
        slot = self.slots[number]
        generation = step.generation = self.awaited(agent, step.action)
        self.ignorance[agent] &= slot.ignorance.get(generation, _EVERYTHING)
        step.after += journal.arrivals.get((number, generation), ())
        if generation + 1 < slot.complete:
            journal.note(
                Misuse.OVERTAKEN, step, *journal.arrivals.get((number, generation + 1), ())[-1:]
            )
        for each in self.skeleton.agents if agent == BLOCK_CODE else [agent]:
            slot.waited[each] = max(slot.waited[each], step.action.skips_to) + 1
        if slot.early and (generation + 1 >= slot.early[0].generation or not journal.is_kept):
            journal.note(Misuse.EARLY, *slot.early)
        if slot.copies:
            slot.copies = {later: bind for later, bind in slot.copies.items() if later > generation}
        journal.waits[number, agent] = step
        self._done_by(agent, journal.bit("wait", number, agent), together=False)

    def _counts_towards(self, agent: int, number: int) -> int:
        slot = self.slots[number]
        is_counted = (
            not self.skeleton.thresholds[number] and agent in self.skeleton.triggerers[number]
        )
        return slot.triggered[agent] if is_counted else slot.complete

    def _arrive(self, step: Step, bit: int, known: int) -> None:
        """`bit` stands for this arrival, and `known` is what it brings to the generation."""
        number = step.action.slot
        slot = self.slots[number]
        slot.ignorance[step.generation] = slot.ignorance.get(step.generation, _EVERYTHING) & ~known
        slot.is_now |= bit
        if self.journal.is_kept:
            self.journal.arrivals.setdefault((number, step.generation), []).append(step)

    def _bind(self, step: Step) -> None:
        number = step.action.slot
        if not any((step.agent, future) in self.flying for future in step.action.futures):
            return  # another agent of its party has issued the copy
        step.generation = self._counts_towards(step.agent, number)
        triggerers = self.skeleton.triggerers[number]
        if triggerers and step.agent not in (BLOCK_CODE, *triggerers):
            self.journal.note(Misuse.UNTRIGGERED, step)
        bit = self.journal.bit("copies", number, width=2)
        bits = self._landed(step)
        self._happen(bit)
        self._arrive(step, bit, bits | bit)
        self.slots[number].copies.setdefault(step.generation, step)

    def _is_ambiguous(self, agent: int, action: Action) -> bool:
        """Whether it is up to the schedule which generation an arrival counts towards."""
        skeleton, number = self.skeleton, action.slot
        if action.verb is Verb.TRIGGER and (threshold := skeleton.thresholds[number]):
            return self.slots[number].arrived + skeleton.weight(agent) > threshold
        if action.verb is not Verb.BIND or (agent, action.futures[0]) not in self.flying:
            return False
        triggerers = skeleton.triggerers[number]
        return agent not in triggerers and not set(triggerers).isdisjoint(action.party)

    def _trigger(self, step: Step) -> None:
        skeleton, journal, agent, number = self.skeleton, self.journal, step.agent, step.action.slot
        slot, triggerers = self.slots[number], skeleton.triggerers[number]
        generation = step.generation = self._counts_towards(agent, number)
        if generation > slot.complete or slot.was & self.ignorance[agent]:
            steps = step, *journal.arrivals.get((number, generation - 1), ())[-1:]
            if max(slot.waited) >= generation:
                journal.note(Misuse.EARLY, *steps)
            elif not slot.early:
                slot.early = steps
        bit = journal.bit("trigger", number, agent, width=2)
        self._done_by(agent, bit, together=False)
        self._arrive(step, bit, ~self.ignorance[agent] | self.own[agent])
        if threshold := skeleton.thresholds[number]:
            slot.arrived += skeleton.weight(agent) or threshold - slot.arrived
            if slot.arrived == threshold:
                slot.triggered = [generation + 1] * len(slot.triggered)
        else:
            for each in triggerers if agent == BLOCK_CODE else [agent]:
                slot.triggered[each] += 1
        if all(slot.triggered[each] > slot.complete for each in triggerers):
            self._complete(step)

    def _complete(self, step: Step) -> None:
        journal, number = self.journal, step.action.slot
        slot, waiters = self.slots[number], self.skeleton.waiters[number]
        generation = slot.complete
        for agent in waiters if generation else ():
            wait = journal.bit("wait", number, agent)
            if slot.waited[agent] == generation and slot.ignorance[generation] & wait:
                journal.note(Misuse.OVERTAKEN, journal.waits.get((number, agent), step), step)
        slot.complete, slot.arrived = generation + 1, 0
        oldest = min((slot.waited[agent] for agent in waiters), default=generation)
        oldest = min(oldest, generation) if journal.is_kept else generation
        slot.ignorance = {n: bits for n, bits in slot.ignorance.items() if n >= oldest}
        # The arrivals move to their second bits, so that the next generation's can be told apart.
        now, both = slot.is_now, slot.is_now * 3 | slot.was
        slot.was, slot.is_now = now << 1, 0

        def aged(bits: int) -> int:
            return bits & ~both | (bits & now) << 1

        self.ignorance, self.own = list(map(aged, self.ignorance)), list(map(aged, self.own))
        for each in self.slots:
            for n, bits in each.ignorance.items():
                each.ignorance[n] = aged(bits)
