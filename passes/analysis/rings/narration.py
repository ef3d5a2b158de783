"""The steps of a run and its faults, in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect.provenance import name_of

from ..accesses import buffer_name
from ..footprints import element_name
from .faults import Fault, Row, Run
from .instructions import Verb
from .journal import Misuse, Step, past_of
from .sites import Site
from .valuation import Valuation

_STEPS_FOR_A_TEAM = 3
_MOST_STEPS = 7
_SIGNALS = (Verb.WAIT, Verb.TRIGGER)


class Line(NamedTuple):
    op: Operation
    text: str


def joined(words: Iterable[str]) -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last


class Narrator:
    def __init__(self, run: Run) -> None:
        self.run, self.skeleton = run, run.skeleton

    def team(self, step: Step) -> str:
        return self.skeleton.name_of(step.agent)

    def teams(self, agents: Iterable[int]) -> str:
        return joined(map(self.skeleton.name_of, agents))

    def slot(self, step: Step) -> str:
        event, position = self.skeleton.slots[step.action.slot]
        return (name_of(event.result) or "the event") + f"[{position}]" * (event.length > 1)

    def generation(self, step: Step, more: int = 0) -> str:
        return f"generation {step.generation + more} of `{self.slot(step)}`"

    def counters(self, step: Step) -> str:
        """`round = 1, k = 4`"""
        values = Valuation(inputs=self.run.scenario.value)
        values.state = dict(step.counters or {})
        known = self.skeleton.programs[step.agent].counters
        loops = self.skeleton.part.flow.points[step.action.op].loops
        symbols = (c.symbol for loop in loops for c in loop.counters if c.symbol in known)
        return ", ".join(f"{symbol.name} = {values.of(known[symbol])}" for symbol in symbols)

    def when(self, step: Step) -> str:
        return f" ({counters})" if (counters := self.counters(step)) else ""

    def stage(self, site: Site) -> str:
        """`sa[1]`, or `sa[128..255]`: the leading indices that it does not cover in full."""
        root = site.touch.root
        sizes = self.skeleton.part.flow.layout(root).sizes
        spans = list(zip(site.box, sizes, strict=True)) if site.footprint.space == () else []
        while spans and spans[-1][1] == spans[-1][0][1] - spans[-1][0][0] + 1:
            spans.pop()
        indices = [f"{low}" if low == high else f"{low}..{high}" for (low, high), _ in spans]
        is_shown = indices and site.is_exact and not site.touch.is_global
        return buffer_name(root) + (f"[{', '.join(indices)}]" if is_shown else "")

    def deed(self, step: Step) -> str:
        action = step.action
        if action.site is not None:
            verb = "writ" if action.site.touch.writes else "read"
            verb = f"starts {verb}ing" if action.futures else verb.replace("writ", "write") + "s"
            return f"{verb} `{self.stage(action.site)}`"
        if action.verb is Verb.WAIT:
            return f"passes {self.generation(step)}"
        if action.verb is Verb.TRIGGER:
            return f"triggers {self.generation(step)}"
        if action.verb is Verb.BIND:
            return f"binds a copy to {self.generation(step)}"
        return "reaches the end of the region" if action.verb is Verb.END else "reaches a barrier"

    def told(self, step: Step) -> Line:
        if self.run.blocked.get(step.agent) is step and step.action.verb is not Verb.END:
            lacking = self.run.lacking(step)
            if step.action.verb is Verb.MEET:
                deed = f"waits at this barrier{self.when(step)} for {self.teams(lacking)}"
            else:
                who = f"needs a trigger of {self.teams(lacking)}" if lacking else "has no triggerer"
                deed = f"waits for {self.generation(step)}{self.when(step)}, which {who}"
        else:
            deed = self.deed(step) + self.when(step)
        return Line(step.action.op, f"{self.team(step)} {deed}")

    def summary(self, fault: Fault) -> str:
        first, last = fault.steps[0], fault.steps[-1]
        if fault.row is Row.DEADLOCK:
            waits = f"{self.team(first)} waits for ever for {self.generation(first)}"
            others = self.run.lacking(first)
            if others == [first.agent]:
                return f"{waits}, which it must trigger itself"
            return f"{waits}, as {self.teams(others)} must wait too"
        if fault.row is Row.STARVED:
            waits = f"{self.team(first)} waits for {self.generation(first)}, but "
            lacking = self.run.lacking(first)
            if not lacking:
                return waits + "nothing triggers that slot"
            ends = "end" if len(lacking) > 1 else "ends"
            return waits + f"{self.teams(lacking)} {ends} without triggering it"
        if fault.row is not Row.MISUSE:
            return self._race(fault)
        if fault.misuse is Misuse.OVERTAKEN:
            wait = f"{self.team(first)} has ended its wait for generation {first.generation}"
            return f"{self.generation(first, 1)} can complete before {wait}"
        if fault.misuse is Misuse.EARLY:
            trigger = f"{self.team(first)} can trigger {self.generation(first)}"
            return f"{trigger} before generation {first.generation - 1} is complete"
        why = "is never triggered" if fault.misuse is Misuse.UNTRIGGERED else "nobody waits for"
        return f"{self.team(last)} binds this copy to {self.generation(last)}, which {why}"

    def _race(self, fault: Fault) -> str:
        read, write = fault.steps
        site = read.action.site
        assert site is not None and fault.element is not None
        flow, scenario, witness = self.skeleton.part.flow, self.run.scenario, fault.element
        sizes = Valuation(inputs=scenario.value)
        element = element_name(
            flow,
            site.footprint,
            lambda poly: (
                sizes.of(poly) if poly.symbols.isdisjoint(site.touch.free) else witness(poly)
            ),
        )
        reader, writer = self.team(read), self.team(write)
        if write.action.site and write.action.site.touch.is_bound:
            writer = "its own copy" if read.agent == write.agent else f"a copy of {writer}"
        elif read.agent == write.agent and not site.touch.is_bound:
            writer = "another of its threads"
        if fault.row is Row.READ_BEFORE_FULL:
            return f"{reader} reads {element} without waiting for {writer} to write it"
        if fault.row is Row.DATA_RACE:
            verb = "writes" if site.touch.writes else "reads"
            return f"{reader} {verb} {element}, which {writer} writes, with nothing to order them"
        if fault.releases() is not None:
            return f"{reader} lets {writer} write {element} while its product still reads that"
        return f"{writer} writes {element} again, while {reader} may still read it"

    def schedule(self, fault: Fault) -> list[Step]:
        """All the steps that lead to the fault, in an order that shows it."""
        if fault.row in (Row.DEADLOCK, Row.STARVED):
            ended = (a for step in fault.steps for a in self.run.lacking(step))
            ends = (step for a in dict.fromkeys(ended) if (step := self.run.blocked.get(a)))
            last = [step for step in ends if step not in fault.steps]
            return [*self.run.journal.steps[: -len(self.run.blocked)], *last, *fault.steps]
        # Nothing orders the two, so either may come first.
        last = list(dict.fromkeys(fault.steps))
        if fault.row is Row.WRITE_BEFORE_RELEASE or fault.misuse is Misuse.OVERTAKEN:
            last.reverse()
        earlier = past_of(previous for step in last for previous in step.after)
        ordered = sorted(earlier, key=lambda step: step.number)
        return ordered + [step for step in last if step not in earlier]

    def _stage_of(self, signal: Step) -> int:
        return self.skeleton.slots[signal.action.slot][1]

    def _stage_at(self, schedule: Sequence[Step], step: Step) -> int | None:
        """The position in its ring of the slot that the step's agent has last used."""
        own = (each for each in schedule if each.agent == step.agent and each.action.slot >= 0)
        earlier = [each for each in own if each.number <= step.number]
        return self._stage_of(earlier[-1]) if earlier else None

    def story(self, fault: Fault) -> tuple[int, Sequence[Step]]:
        """The end of the schedule, and how many waits and triggers that leaves out."""
        schedule, shown = self.schedule(fault), set(fault.steps)
        shown.update(step for step in schedule if self.run.blocked.get(step.agent) is step)
        signals = [step for step in schedule if step.action.verb in _SIGNALS and step not in shown]
        # Teams that share a body are told once.
        speakers = {step.action.op: step.agent for step in reversed(schedule) if step in shown}
        shown = {
            step
            for step in shown
            if speakers[step.action.op] == step.agent or step in fault.steps[:2]
        }
        stages = {self._stage_at(schedule, step) for step in fault.steps}
        room = dict.fromkeys(speakers.values(), _STEPS_FOR_A_TEAM)
        limit = len(shown) + max(_MOST_STEPS - len(shown), 2)
        for step in reversed(signals):
            if room.get(step.agent) and len(shown) < limit and self._stage_of(step) in stages:
                room[step.agent] -= 1
                shown.add(step)
        return sum(s not in shown for s in signals), [step for step in schedule if step in shown]
