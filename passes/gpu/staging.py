"""Moves a fragment through shared memory, where its threads do not have the elements they need."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import fragment_of, is_whole_fragment
from choreo_dialect.types import element_type

from ..analysis.roles import inner_regions
from ..common.teams import rebased


def group_barrier(builder: Builder) -> None:
    builder.add(ops.BarrierOp, per=Level.GROUP.word, implied=UNIT)


@contextmanager
def applying(builder: Builder, shape: Sequence[int]) -> Generator[Sequence[SSAValue]]:
    """Builds the body of a new `choreo.apply`, which is a statement between barriers."""
    group_barrier(builder)
    apply = builder.insert(ops.ApplyOp(shape))
    group_barrier(builder)
    with builder.inside(apply.block):
        yield apply.block.args


def copy_elements(builder: Builder, source: SSAValue, destination: SSAValue, length: int) -> None:
    with applying(builder, [length]) as at:
        builder.store(destination, at, builder.load(source, at))


def whole_of(view: SSAValue) -> SSAValue:
    """The one fragment that `view` is, or is a part of."""
    while not is_whole_fragment(view):
        assert isinstance(view.owner, ops.ViewOp)
        view = view.owner.parent_view
    return view


def staged(view: SSAValue, statement: Operation) -> SSAValue:
    """A view of memory that holds, at `statement`, what this view of a fragment does."""
    builder, whole = Builder.around(statement), whole_of(view)
    shape = fragment_of(whole).shape
    is_in_threads = level_at(statement) is Level.THREAD
    builder.before(inner_regions(statement)[-1] if is_in_threads else statement, like=statement)
    buffer = builder.alloc(element_type(whole), list(map(builder.index, shape)), "shared")
    buffer.name_hint = f"{whole.name_hint or 'fragment'}.staged"
    builder.before(statement)
    if len(shape) == 1:
        copy_elements(builder, whole, buffer, shape[0])
    else:
        group_barrier(builder)
        builder.insert(ops.MmaStoreOp(whole, buffer))
        group_barrier(builder)
    return rebased(builder, view, whole, buffer)
