"""Whole Choreo programs: `generate(Random(seed))`, or the Hypothesis strategy `programs()`."""

from contextlib import ExitStack
from random import Random

from . import computations, cooperation, transfers
from .draft import Draft, Index, listed
from .places import place
from .programs import Program

_ANYWHERE = (
    *[transfers.chain] * 5,
    *[computations.staged] * 5,
    *[transfers.rotation, computations.reduction] * 2,
    *(transfers.in_flight, transfers.shift, transfers.after, transfers.ping_pong),
    *(transfers.chosen_future, computations.stencil, computations.product),
    *(computations.gather, computations.arithmetic),
)
_REGIONS = (
    *[cooperation.collective, cooperation.exchange] * 2,
    *(cooperation.tree_sum, cooperation.atomics),
)
_OUTERMOST = (transfers.ragged, transfers.ragged, transfers.large_buffers)
_FAULTY_SHARE = 0.3


def generate(random: Random, faulty: bool | None = None) -> Program:
    """With `faulty` the program has a seeded fault, if one of a few drafts offers a place."""
    if faulty is None:
        faulty = random.randint(0, 99) >= 100 * (1 - _FAULTY_SHARE)
    for _ in range(6):
        draft = _write(Draft(random, faulty))
        if draft.fault or not faulty:
            break
    return draft.finish()


def _write(draft: Draft) -> Draft:
    with ExitStack() as nest:
        for _ in range(draft.pick([0, 0, 1, 1, 1, 2, 2, 3])):
            draft.pick([_loop, _loop, _region, _region, _guard])(draft, nest)
        for _ in range(draft.pick([1] * 7 + [2])):
            options = [*_ANYWHERE, *(() if draft.indices else _OUTERMOST)]
            # With two levels around them, the threads of a barrier would be those of all groups.
            options += _REGIONS if len(draft.parallel_indices) < 2 else ()
            draft.pick(options)(draft)
    if draft.chance(0.15):
        _result(draft)
    return draft


def programs():
    from hypothesis import strategies

    return strategies.randoms(use_true_random=False).map(generate)


def _count(draft: Draft) -> int | str:
    return draft.size(1, 2 if draft.indices else 3)


def _loop(draft: Draft, nest: ExitStack) -> None:
    index = Index(draft.name("i"), _count(draft))
    if draft.chance(0.7):
        nest.enter_context(draft.body(f"foreach {index.name} in [{index.bound}]", index))
    else:
        nest.enter_context(draft.body(f"with {index.name} in [{index.bound}]"))
        nest.enter_context(draft.body(f"foreach {index.name}{draft.pick(['', '(::2)'])}", index))


def _region(draft: Draft, nest: ExitStack) -> None:
    rank = 1 if draft.indices else draft.pick([1, 1, 1, 2])
    indices = [Index(draft.name("p"), _count(draft), is_parallel=True) for _ in range(rank)]
    names, counts = listed([i.name for i in indices]), listed([i.bound for i in indices])
    header = f"parallel {names} by {counts}" if rank == 1 else f"parallel {{{names}}} by [{counts}]"
    nest.enter_context(draft.body(header, *indices))


def _guard(draft: Draft, nest: ExitStack) -> None:
    """A condition that holds where all variables are 0, so that a seeded fault is reached."""
    tests = [f"{index.name} {test}" for index in draft.indices for test in ("% 2 == 0", "!= 1")]
    test = draft.pick(tests) if tests else f"{draft.integer(1, 0)} > 0"
    nest.enter_context(draft.body(f"if ({test})"))


def _result(draft: Draft) -> None:
    shape = draft.shape(2)
    view = place(draft, shape)
    if draft.chance(0.6):
        op, _ = transfers.operation(draft, shape)
        future = draft.name("g")
        draft.line(f"{future} = dma.{op} {view} => {transfers.storage(draft)};")
        view = f"{future}.data"
    draft.line(f"return {view};")
