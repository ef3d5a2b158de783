"""Whole Choreo programs: `generate(Random(seed))`, or the Hypothesis strategy `programs()`."""

from contextlib import ExitStack
from random import Random

from . import computations, cooperation, extremes, interruptions, transfers
from .columns import columns
from .contractions import contraction
from .draft import Draft, Index, listed
from .hierarchies import hierarchy
from .idioms import idiom
from .images import image
from .matrix_products import matrix_product
from .medley import medley
from .nests import nest
from .places import place
from .programs import Program

_ANYWHERE = (
    *[transfers.chain] * 5,
    *[computations.staged, computations.streamed] * 3,
    *[medley, nest] * 8,
    *[transfers.rotation, computations.reduction] * 2,
    *(transfers.in_flight, transfers.shift, transfers.after, transfers.ping_pong),
    *(transfers.chosen_future, computations.stencil, computations.product),
    *(computations.gather, computations.arithmetic),
    *[extremes.wrapping, extremes.guarded_index] * 3,
    *(extremes.division, extremes.byte_lookup),
)
_REGIONS = (
    *[cooperation.collective, cooperation.exchange] * 2,
    *(cooperation.tree_sum, cooperation.atomics),
)
_OUTERMOST = (
    transfers.large_buffers,
    *[transfers.ragged] * 3,
    *[contraction] * 7,
    *[matrix_product] * 9,
    *[hierarchy] * 11,
    *[idiom] * 13,
    *[columns, image] * 9,
    *[interruptions.guarded_loads, interruptions.throwing] * 4,
    *[interruptions.namesake, interruptions.padded_to_constant] * 2,
)
_FAULTY_SHARE = 0.2


def generate(random: Random, faulty: bool | None = None, small: bool = False) -> Program:
    """With `faulty` the program has a seeded fault, if one of a few drafts offers a place.

    A `small` one has one statement in at most one loop or region, and compiles much faster.
    """
    if faulty is None:
        faulty = random.randint(0, 99) >= 100 * (1 - _FAULTY_SHARE)
    for _ in range(6):
        draft = _write(Draft(random, faulty, small))
        if draft.fault or not faulty:
            break
    return draft.finish()


def _write(draft: Draft) -> Draft:
    with ExitStack() as bodies:
        for _ in range(draft.pick([0, 0, 1] if draft.is_small else [0, 1, 1, 1, 2, 2, 3])):
            draft.pick([_loop, _loop, _region, _region, _guard])(draft, bodies)
        for _ in range(1 if draft.is_small else draft.pick([1, 1, 1, 2])):
            options = [*_ANYWHERE, *(() if draft.indices else _OUTERMOST)]
            # With two levels around them, the threads of a barrier would be those of all groups.
            if len(draft.parallel_indices) < 2 and (not draft.is_small or draft.chance(0.4)):
                options += _REGIONS
            draft.pick([o for o in options if o is not nest or len(draft.indices) < 2])(draft)
    if draft.chance(0.05 if draft.is_small else 0.15):
        _result(draft)
    return draft


def programs():
    from hypothesis import strategies

    return strategies.randoms(use_true_random=False).map(generate)


def _count(draft: Draft) -> int | str:
    return draft.size(1, 2 if draft.indices else 3)


def _loop(draft: Draft, bodies: ExitStack) -> None:
    index = Index(draft.name("i"), _count(draft))
    if draft.chance(0.7):
        bodies.enter_context(draft.body(f"foreach {index.name} in [{index.bound}]", index))
    else:
        bodies.enter_context(draft.body(f"with {index.name} in [{index.bound}]"))
        bodies.enter_context(draft.body(f"foreach {index.name}{draft.pick(['', '(::2)'])}", index))


def _region(draft: Draft, bodies: ExitStack) -> None:
    rank = 1 if draft.indices else draft.pick([1, 1, 1, 2])
    indices = [Index(draft.name("p"), _count(draft), is_parallel=True) for _ in range(rank)]
    names, counts = listed([i.name for i in indices]), listed([i.bound for i in indices])
    header = f"parallel {names} by {counts}" if rank == 1 else f"parallel {{{names}}} by [{counts}]"
    bodies.enter_context(draft.body(header, *indices))


def _guard(draft: Draft, bodies: ExitStack) -> None:
    """A condition that holds where all variables are 0, so that a seeded fault is reached."""
    tests = [f"{index.name} {test}" for index in draft.indices for test in ("% 2 == 0", "!= 1")]
    test = draft.pick(tests) if tests else f"{draft.integer(1, 0)} > 0"
    bodies.enter_context(draft.body(f"if ({test})"))


def _result(draft: Draft) -> None:
    shape = draft.shape(2)
    view = place(draft, shape)
    if draft.chance(0.6):
        op, _ = transfers.operation(draft, shape)
        future = draft.name("g")
        draft.line(f"{future} = dma.{op} {view} => {transfers.storage(draft)};")
        view = f"{future}.data"
    draft.line(f"return {view};")
