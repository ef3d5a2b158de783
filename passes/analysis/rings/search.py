"""Looks for faults by running a skeleton on many sizes."""

from __future__ import annotations

from itertools import takewhile

from choreo_dialect.algebra.poly import by_order

from .faults import Fault, Run
from .scenarios import Scenario, Scenarios
from .skeleton import Skeleton

_MOST_STEPS = 400_000
_MOST_STEPS_TO_SHRINK = 40_000


def search(skeleton: Skeleton, scenarios: Scenarios) -> list[Fault]:
    """For each row and set of statements, the fault of the shortest run; the first row first."""
    found: dict[object, Fault] = {}
    budget = _MOST_STEPS

    def news_of(scenario: Scenario | None) -> dict[object, Fault]:
        nonlocal budget
        news: dict[object, Fault] = {}
        if scenario and budget > 0:
            run = Run(skeleton, scenario, budget)
            budget -= run.cost
            for fault in run.faults():
                if (key := _kind(fault)) not in found or run.cost < found[key].run.cost:
                    news.setdefault(key, fault)
        return news

    for scenario in takewhile(lambda _: budget > 0, scenarios):
        if news := news_of(scenario):
            valid = scenarios.repaired(scenario)
            found |= news if valid is scenario else news_of(valid)
    faults = sorted(found.values(), key=lambda fault: (fault.row, fault.run.cost))
    return [_shrunk(faults[0], scenarios), *faults[1:]] if faults else []


def _kind(fault: Fault) -> object:
    return fault.row, fault.misuse, frozenset(fault.statements)


def _shrunk(fault: Fault, scenarios: Scenarios) -> Fault:
    """The same fault with each size, in turn, as small as bisection can make it."""
    budget, kind = _MOST_STEPS_TO_SHRINK, _kind(fault)

    def recurring(scenario: Scenario) -> Fault | None:
        nonlocal budget
        run = Run(fault.run.skeleton, scenario, max(budget, 0))
        budget -= run.cost
        return next((each for each in run.faults() if _kind(each) == kind), None)

    for atom in sorted(fault.run.scenario.chosen, key=by_order):
        low = max(atom.interval[0], 0)
        high = fault.run.scenario.chosen.get(atom, 0)
        while low < high and budget > 0:
            middle = int(low + high) // 2
            scenario = scenarios.repaired(scenarios.varied(fault.run.scenario, atom, middle))
            value = scenario.chosen.get(atom, high) if scenario else high
            if scenario and value < high and (smaller := recurring(scenario)):
                fault, high = smaller, middle
            elif scenario and value >= high:
                high = middle
            else:
                low = middle + 1
    return fault
