"""A run of each ring as a timeline, with a lane for each team and for each stage.

The durations are only for show. Each step starts as soon as all that must precede it has ended.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import gcd
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula, all_of, eq
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.types import is_integer, is_spanned

from ...passes.analysis.accesses import buffer_name
from ...passes.analysis.rings.faults import Fault, Run
from ...passes.analysis.rings.instructions import Verb
from ...passes.analysis.rings.journal import Step
from ...passes.analysis.rings.narration import Narrator
from ...passes.analysis.rings.sites import Site
from ...passes.analysis.rings.verdict import Ring
from .lines import line_of

_MOST_STEPS = 600
_SIGNAL, _ISSUE, _ACCESS, _COPY, _BLOCKED = 0.5, 0.5, 2.5, 5.0, 4.0

Json = dict[str, object]


class Bar(NamedTuple):
    """`kind` is fill, use, other, wait, trigger, release, blocked or end."""

    lane: str
    kind: str
    start: float
    end: float
    text: str
    line: int
    stage: int | None = None
    number: int | None = None
    """Of the step in the error's schedule."""
    is_faulty: bool = False


def _fixing(ring: Ring, fixed: Mapping[str, int]) -> Formula:
    flow, sizes = ring.scenarios.flow, list[Poly]()
    for argument in flow.structure.function.block.args:
        if is_spanned(argument.type):
            sizes += flow.layout(argument).sizes
        elif is_integer(argument.type):
            sizes.append(flow.poly(argument))
    return all_of(eq(size, fixed[str(size)]) for size in sizes if str(size) in fixed)


def _sample_run(ring: Ring, fixed: Mapping[str, int]) -> Run | None:
    assert ring.skeleton is not None
    scenario = ring.scenarios.typical(_fixing(ring, fixed))
    return scenario and Run(ring.skeleton, scenario, _MOST_STEPS, is_for_show=True)


class _Chart:
    def __init__(self, run: Run, fault: Fault | None) -> None:
        self.run, self.fault, self.narrator = run, fault, Narrator(run)
        steps = self.narrator.schedule(fault) if fault else run.journal.steps
        self.steps = steps[-_MOST_STEPS:]
        story = self.narrator.story(fault)[1] if fault else ()
        self.numbers = {step: number for number, step in enumerate(story, 1)}
        self.starts: dict[Step, float] = {}
        self.ends: dict[Step, float] = {}
        self.landings: dict[Step, float] = {}
        """Of the asynchronous touches, and of the binds that stand for them."""
        self._pitches = self._stage_pitches()
        self._schedule()
        self.end = max([1.0, *self.ends.values(), *self.landings.values()])

    def _schedule(self) -> None:
        flying: dict[tuple[int, SSAValue], list[Step]] = {}
        last = 0.0
        for step in self.steps:
            action, waits = step.action, step.action.verb is Verb.WAIT
            before = (e for e in step.after if e in self.ends)
            times = (
                self.landings.get(e, 0) if waits and e.action.verb is Verb.BIND else self.ends[e]
                for e in before
            )
            start = max(times, default=0.0)
            if self.fault and step in self.fault.steps and step not in self.run.blocked.values():
                start = last = max(start, last + _ISSUE)
            end = start + (_SIGNAL if action.verb in (Verb.WAIT, Verb.TRIGGER) else 0)
            held = [each for f in action.futures for each in flying.get((step.agent, f), ())]
            if action.site and not self._continues(step):
                end += _ISSUE if action.futures else _ACCESS
            elif action.site:
                start = self.starts[step.after[0]]
            if action.site and action.futures:
                flying.setdefault((step.agent, action.futures[0]), []).append(step)
                self.landings[step] = start + (
                    _COPY if isinstance(action.op, ops.DmaOp) else _ACCESS
                )
            elif action.verb in (Verb.BIND, Verb.FINISH) and held:
                self.landings[step] = max(self.landings[each] for each in held)
                flying.pop((step.agent, action.futures[0]), None)
                if action.verb is Verb.FINISH:
                    end = max(end, self.landings[step])
                    self.landings.update((each, end) for each in held if not _writes(each))
            self.starts[step], self.ends[step] = start, end
        horizon = max([0.0, *self.ends.values()]) + _ACCESS
        unfinished = (step for steps in flying.values() for step in steps if self.fault)
        self.landings.update((step, max(horizon, self.landings[step])) for step in unfinished)

    def _continues(self, step: Step) -> bool:
        """The touches of one statement are one bar."""
        previous = step.after[0] if step.after else None
        if previous is None or previous not in self.starts or previous.action.site is None:
            return False
        return previous.action.op is step.action.op and previous.counters is step.counters

    def _stage_pitches(self) -> dict[SSAValue, int]:
        """How many elements apart the stages of each buffer are; 0 if it has one."""
        pitches: dict[SSAValue, int] = {}
        sites = (step.action.site for step in self.steps if step.action.site)
        for touch in dict.fromkeys(site.touch for site in sites):
            starts = [int(site.offsets[0]) for site in touch.sites if site.is_exact]
            pitches[touch.root] = gcd(pitches.get(touch.root, 0), *(n - starts[0] for n in starts))
        return pitches

    def _stage(self, site: Site) -> int | None:
        pitch = self._pitches[site.touch.root]
        return int(site.offsets[0]) // pitch if pitch and not site.touch.is_global else None

    def _lane(self, site: Site) -> str:
        stage = self._stage(site)
        return buffer_name(site.touch.root) + ("" if stage is None else f", stage {stage}")

    def _bar(self, step: Step, lane: str, kind: str, start: float, end: float) -> Bar:
        action = step.action
        stage = self._stage(action.site) if action.site else None
        if action.slot >= 0 and (slot := self.run.skeleton.slots[action.slot])[0].length > 1:
            stage = slot[1]
        op, text = self.narrator.told(step)
        is_faulty = bool(self.fault and step in self.fault.steps)
        number = self.numbers.get(step) if lane == self.narrator.team(step) else None
        return Bar(lane, kind, start, end, text, line_of(op), stage, number, is_faulty)

    def bars(self) -> Iterator[Bar]:
        unreleased: dict[int, dict[str, None]] = {}
        for step in self.steps:
            team, verb = self.narrator.team(step), step.action.verb
            start, end = self.starts[step], self.ends[step]
            own = next((e for e in step.after if e.agent == step.agent and e in self.ends), None)
            free = self.ends[own] if own else 0.0
            if self.run.blocked.get(step.agent) is step and verb is not Verb.END:
                yield self._bar(step, team, "blocked", free, self.end + _BLOCKED)
            elif verb is Verb.END and step in self.numbers:
                yield self._bar(step, team, "end", free, free + _SIGNAL)
            elif verb is Verb.WAIT:
                yield self._bar(step, team, "wait", free, end)
            elif verb is Verb.TRIGGER:
                yield (bar := self._bar(step, team, "trigger", start, end))
                for lane in unreleased.pop(step.agent, ()):
                    yield bar._replace(lane=lane, kind="release", number=None)
            elif site := step.action.site:
                kind = "other" if site.touch.is_global else "fill" if _writes(step) else "use"
                if not self._continues(step) or step in self.numbers:
                    yield self._bar(step, team, kind, start, end)
                if not site.touch.is_global or (self.fault and step in self.fault.steps):
                    lane, kind = self._lane(site), "fill" if _writes(step) else "use"
                    yield self._bar(step, lane, kind, start, self.landings.get(step, end))
                    if kind == "use":
                        unreleased.setdefault(step.agent, {})[lane] = None

    def arrows(self) -> Iterator[tuple[str, float, str, float]]:
        """From the last trigger of a generation to each wait for it."""
        for step in (step for step in self.steps if step.action.verb is Verb.WAIT):
            others = (e for e in step.after if e.agent != step.agent and e in self.ends)
            triggers = [each for each in others if each.action.verb is Verb.TRIGGER]
            if last := max(triggers, key=self.ends.__getitem__, default=None):
                yield (
                    self.narrator.team(last),
                    self.ends[last],
                    self.narrator.team(step),
                    self.starts[step],
                )

    def as_json(self) -> Json:
        bars, skeleton = list(self.bars()), self.run.skeleton
        lanes = {bar.lane for bar in bars}
        teams = [name for name in map(skeleton.name_of, skeleton.agents) if name in lanes]
        return {
            "sizes": self.run.scenario.describe(),
            "teams": teams,
            "stages": sorted(
                lanes.difference(teams), key=lambda lane: (lane.split(",")[0], len(lane), lane)
            ),
            "bars": [bar._asdict() for bar in bars],
            "arrows": list(self.arrows()),
            "isCut": len(self.steps) == _MOST_STEPS or not (self.fault or self.run.is_whole),
            "schedule": [(line_of(op), text) for op, text in map(self.narrator.told, self.numbers)],
        }


def _writes(step: Step) -> bool:
    return step.action.site is not None and step.action.site.touch.writes


def ring_timelines(rings: Sequence[Ring], fixed: Mapping[str, int]) -> Iterator[Json]:
    for ring in rings:
        fault = next(iter(ring.faults), None)
        run = fault.run if fault else ring.skeleton and _sample_run(ring, fixed)
        heading: Json = {"line": line_of(ring.events[0]), "verdict": ring.summary}
        if fault:
            heading |= {"code": fault.code, "error": Narrator(fault.run).summary(fault)}
        yield heading | (_Chart(run, fault).as_json() if run else {})
