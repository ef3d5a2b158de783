"""A program's calls again, with sliced, transposed, reversed and broadcast arguments."""

from collections import Counter
from random import Random

from choreo.passes.analysis.accesses import accesses_of
from choreo.passes.analysis.alias import Aliases
from choreo.passes.analysis.strided_arguments import give_strides

from choreo_dialect.module import functions
from choreo_dialect.strides import Strides, classify
from choreo_dialect.traversal import walk
from choreo_dialect.types import SCALARS

from .compare import Reference, interpreted, variant_of
from .draft import MARGIN
from .programs import Call, Span


def strided(dense: Reference, random: Random, counts: Counter[str]) -> Reference | None:
    """The variant for random strides. None if the program needs dense arguments, or is faulty."""
    if dense.program.fault or dense.calls[0].kind != "main":
        return None
    checked = variant_of(dense.checked, dense.checked.options)
    (function,), (source,) = functions(checked.module), functions(dense.checked.module)
    aliases, writes = Aliases(function), (a for a in accesses_of(walk(function)) if a.writes)
    written = {root for access in writes for root in aliases.roots(access.view)}
    is_written = [argument in written for argument in function.block.args]
    seed = random.random()
    calls = [_spread(call, is_written, Random(seed)) for call in dense.calls]
    variant = _variant(calls[0])
    if not any(variant):
        return None
    if give_strides(function, variant):
        counts["strides refused"] += 1
        return None
    # The dense function is the reference, as the interpreter takes any view for an argument.
    runs = [(call, *interpreted(source, call)) for call in calls if _variant(call) == variant]
    kept = [(call, effects) for call, effects, fault in runs if not fault]
    if not kept:
        return None
    counts["strided calls"] += len(kept)
    calls, effects = map(list, zip(*kept, strict=True))
    program = dense.program._replace(calls=calls)
    return Reference(program, checked, calls, effects, dense.result_element)


def _variant(call: Call) -> list[Strides]:
    return [
        classify(a.shape, a.strides, SCALARS[call.memories[a.memory].element].bytes)
        if isinstance(a, Span) and a.strides
        else ()
        for a in call.arguments
    ]


def _spread(call: Call, is_written: list[bool], random: Random) -> Call:
    """Arguments that shared memory still do, and every gap holds a value that must stay."""
    arguments = list(call.arguments)
    for position, span in enumerate(arguments):
        if isinstance(span, Span) and random.random() < 0.8:
            span = span._replace(strides=_strides(span.shape, is_written[position], random))
            arguments[position] = span._replace(start=span.start - span.offsets.start)
    memories = []
    for number, memory in enumerate(call.memories):
        spans = [a for a in arguments if isinstance(a, Span) and a.memory == number]
        size = max((span.start + span.offsets.stop for span in spans), default=0) + MARGIN
        values = [memory.values[n % len(memory.values)] for n in range(size)]
        memories.append(memory._replace(values=values))
    return call._replace(memories=memories, arguments=arguments)


def _strides(shape: tuple[int, ...], is_written: bool, random: Random) -> tuple[int, ...]:
    inner_first = list(reversed(range(len(shape))))
    if random.random() < 0.4:
        random.shuffle(inner_first)
    strides, stride = [0] * len(shape), random.choice([1, 1, 1, 2, 3])
    for axis in inner_first:
        sign, is_broadcast = random.choice([1, 1, 1, 1, -1]), random.random() < 0.15
        padding, multiple = random.choice([(0, 1), (0, 1), (1, 1), (3, 1), (1, 16)])
        if is_written or not is_broadcast:
            strides[axis] = sign * stride
            stride = -(-(stride * shape[axis] + padding) // multiple) * multiple
    return tuple(strides)
