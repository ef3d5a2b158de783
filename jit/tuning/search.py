"""Finds the fastest of the right candidates: build, verify, then race."""

import math
import random
from collections.abc import Sequence
from contextlib import ExitStack

from ..errors import TuningError
from .judge import Judge
from .processes import Worker, in_parallel
from .report import Failure, Progress, Report, Trial, table
from .space import Candidate

_MARGINS = (math.inf, math.inf, 4, 3, 2.5, 2, 2, 1.5, 1.5, 1.3, 1.3, 1.2, 1.2, *[1.1] * 7)
"""For each round of a race, how many times the leader's time a candidate may have and stay in."""
_NEIGHBOURS = 4
"""How many candidates a search with a budget tries around each leader."""


class Search:
    def __init__(self, judge: Judge, jobs: int, progress: Progress) -> None:
        self._judge, self._jobs, self._progress = judge, jobs, progress

    def run(self, candidates: Sequence[Candidate], budget: int | None) -> Report:
        """With a budget, half of it goes on a sample, and the rest on the leader's neighbours."""
        untried, trials, leaders = list(candidates), list[Trial](), list[Trial]()
        left = count = min(budget or len(untried), len(untried))
        if left < len(untried):
            random.Random(0).shuffle(untried)
            count = -(-left // 2)
        while untried and (left > 0 or not leaders):
            batch, untried = list(map(Trial, untried[:count])), untried[count:]
            trials += batch
            self._build(batch)
            self._verify(_right(batch))
            self._race([*leaders, *_right(batch)])
            leaders = _by_time([*leaders, *batch])[:1] or _by_time(trials)[:1]
            left -= sum(trial.status != "refused" for trial in batch)
            if leaders:
                untried = _nearest_first(untried, leaders[0].candidate, candidates)
            count = min(left, _NEIGHBOURS) if left > 0 else _NEIGHBOURS
        if not leaders:
            function = self._judge.subject.function
            raise TuningError(f"{function}(): no candidate is right\n{table(trials)}")
        others = [trial for trial in _by_time(trials) if trial is not leaders[0]]
        return Report([*leaders, *others, *(trial for trial in trials if trial.status != "ok")])

    def _build(self, trials: list[Trial]) -> None:
        subject, outline = self._judge.subject, self._judge.snapshot.outline
        tasks = [(subject.recipe(trial.candidate), outline) for trial in trials]
        self._progress.count("building", 0, len(trials))
        for done, (number, failure) in enumerate(in_parallel("build", tasks, self._jobs), 1):
            if failure:
                trials[number].reject(failure)
            self._progress.count("building", done, len(trials))

    def _verify(self, trials: list[Trial]) -> None:
        for done, trial in enumerate(trials):
            self._progress.count("verifying", done, len(trials))
            try:
                self._judge.verify(trial.candidate)
            except Failure as failure:
                trial.reject(failure)

    def _race(self, trials: list[Trial]) -> None:
        """Candidates take turns in one process, so that a change of load or clock hits them all."""
        for trial in trials:
            trial.seconds = None
        judge, worker = self._judge, None
        with ExitStack() as stack:
            for round, margin in enumerate(_MARGINS):
                self._progress.count("timing", round, len(_MARGINS))
                turns = list(enumerate(trials))
                random.Random(round).shuffle(turns)
                bar = margin * min((each.seconds or math.inf for each in trials), default=0)
                turns = [(n, t) for n, t in turns if t.status == "ok" and (t.seconds or 0) <= bar]
                if len(turns) == 1 and turns[0][1].seconds is not None:
                    break
                for number, trial in turns:
                    try:
                        if worker is None:
                            worker = stack.enter_context(Worker())
                            worker.ask("take", judge.snapshot)
                        worker.ask("load", number, judge.subject.recipe(trial.candidate))
                        seconds = worker.ask("time", number, limit=judge.rules.timeout)
                        trial.seconds = min(seconds, trial.seconds or math.inf)
                    except Failure as failure:
                        trial.reject(failure)
                        stack.close()  # The arguments, or the GPU's context, may be damaged.
                        worker = None


def _right(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.status == "ok"]


def _by_time(trials: list[Trial]) -> list[Trial]:
    return sorted(_right(trials), key=lambda trial: trial.seconds or 0)


def _nearest_first(
    untried: list[Candidate], leader: Candidate, space: Sequence[Candidate]
) -> list[Candidate]:
    """By the number of steps from the leader along the space's lists of values."""
    axes = {name: list(dict.fromkeys(each.get(name) for each in space)) for name in leader}

    def steps(other: Candidate) -> int:
        return sum(
            abs(axis.index(other.get(name)) - axis.index(leader[name]))
            for name, axis in axes.items()
        )

    return sorted(untried, key=steps)
