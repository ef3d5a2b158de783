"""Sums into `v.at(i)` over `{i, j}`, and what may be done with `v` until they are completed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.dataflow import ForwardFacts
from choreo_dialect.diagnostics import Note
from choreo_dialect.effects import Kind, accesses
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment
from choreo_dialect.provenance import location_of, view_name
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, replace, users, walk
from choreo_dialect.types import element_type, is_integer

from .. import syntax
from .context import Context


def find_accumulations(apply: ops.ApplyOp, meaning: Symbolic) -> None:
    """Make a `choreo.accumulate` of each `v.at(i) += e` and `v.at(i) = v.at(i) + e`."""
    row = apply.block.args[:1] if len(apply.shape) == 2 else None
    for store in find(apply, ops.StoreOp):
        if is_fragment(store.view) and tuple(store.indices) == row:
            terms = _own_terms(store, store.value, ("add", "sub"), meaning)
            if (term := next(terms, None)) and term is not _uncast(store.value).owner:
                _accumulate(store, term)


def _uncast(value: SSAValue) -> SSAValue:
    while isinstance(cast := value.owner, ops.CastOp):
        value = cast.input
    return value


def _own_terms(
    store: ops.StoreOp, value: SSAValue, kinds: tuple[str, ...], meaning: Symbolic
) -> Iterator[ops.LoadOp]:
    """The loads of the element that `store` writes, as terms of a sum or factors of a product."""
    if not value.has_one_use() or not isinstance(op := value.owner, Operation):
        return
    if isinstance(op, ops.LoadOp):
        is_same = is_fragment(op.view) and _place(op.view, meaning) == _place(store.view, meaning)
        if is_same and op.parent is store.parent and tuple(op.indices) == tuple(store.indices):
            yield op
    elif isinstance(op, ops.CastOp) and is_integer(op.input.type) >= is_integer(value.type):
        yield from _own_terms(store, op.input, kinds, meaning)
    elif isinstance(op, ops.BinaryOp) and op.kind.data in kinds:
        for operand in op.operands[: 2 if op.kind.data == kinds[0] else 1]:
            yield from _own_terms(store, operand, kinds, meaning)


def _accumulate(store: ops.StoreOp, load: ops.LoadOp) -> None:
    dropped: list[Operation] = [load]
    while not isinstance(sum := users(dropped[-1].results[0])[0], ops.BinaryOp):
        dropped.append(sum)
    builder = Builder.around(sum)
    other = sum.rhs if sum.lhs is dropped[-1].results[0] else sum.lhs
    if sum.kind.data == "sub":
        other = builder.value(ops.UnaryOp, (other,), other.type, kind=word("neg"))
    replace(sum, other)
    for op in reversed(dropped):
        erase(op)
    value, wanted = store.value, computed_in(element_type(store.view))
    if isinstance(cast := value.owner, ops.CastOp) and cast.input.type == wanted:
        value = cast.input
    value = builder.before(store).cast(value, wanted)
    builder.insert(ops.AccumulateOp(store.view, store.indices[0], value))
    erase(store)


def _place(view: SSAValue, meaning: Symbolic) -> tuple[ops.FragmentOp, Poly]:
    return fragment_of(view), meaning.layout(view).offset


class _Partial(NamedTuple):
    fragment: ops.FragmentOp
    offset: Poly
    """Which of an array it is."""


def check_partial_sums(context: Context) -> None:
    """Report the uses that find a sum partial on every path."""
    function, meaning = context.ir.function, Symbolic()
    origins = {_Partial(*_place(op.view, meaning)): op for op in find(function, ops.AccumulateOp)}
    if not origins:
        return

    def misuses(statement: Operation, partial: frozenset[_Partial]) -> Iterator[Operation]:
        for op in walk(statement):
            for access in (a for a in accesses(op) if a.kind is Kind.READ and is_fragment(a.view)):
                if _place(access.view, meaning) in partial and not _keeps_shares(op, meaning):
                    yield op

    def step(statement: Operation, partial: frozenset[_Partial]) -> frozenset[_Partial]:
        for op in walk(statement) if isinstance(statement, ops.GroupOp | ops.InvalidOp) else ():
            if isinstance(op, ops.AccumulateOp):
                partial |= {_Partial(*_place(op.view, meaning))}
            elif not _only_multiplies(op, meaning):
                written = (a.view for a in accesses(op) if a.writes and is_fragment(a.view))
                whole = set(map(fragment_of, written))
                partial = frozenset(each for each in partial if each.fragment not in whole)
        return partial

    for statement, partial in ForwardFacts(function.block, step, on_all_paths=True).before.items():
        if isinstance(statement, ops.GroupOp) and (op := next(misuses(statement, partial), None)):
            view = next(a.view for a in accesses(op) if a.kind is Kind.READ)
            name, origin = view_name(view), origins[_Partial(*_place(view, meaning))]
            message = f"{name} is a partial sum, which can only be added to or multiplied"
            advice = "complete it with `all_reduce_sum` first"
            note = Note(location_of(origin), "each thread may hold only its share of this sum")
            place = syntax.Node(location_of(op))
            context.errors.error(place, "misplaced", f"{message}; {advice}", note)


def _only_multiplies(op: Operation, meaning: Symbolic) -> bool:
    if isinstance(op, ops.StoreOp) and is_fragment(op.view):
        return len(list(_own_terms(op, op.value, ("mul", "div"), meaning))) == 1
    return isinstance(op, ops.MmaUpdateOp) and op.kind.data in ("mul", "div")


def _keeps_shares(reader: Operation, meaning: Symbolic) -> bool:
    if not isinstance(reader, ops.LoadOp):
        return isinstance(reader, ops.AllReduceOp) or _only_multiplies(reader, meaning)
    siblings = reader.parent.ops if reader.parent else ()
    stores = (op for op in siblings if isinstance(op, ops.StoreOp) and is_fragment(op.view))
    return any([*_own_terms(op, op.value, ("mul", "div"), meaning)] == [reader] for op in stores)
