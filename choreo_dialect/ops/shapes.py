"""Shapes, integer tuples and bounded integers. Their components are indices that fit an `int`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def

from ..algebra.formula import ge
from ..attributes import Number, Word
from ..obligations import Obligation, fit_an_int, nonzero, quotient_fits
from ..types import (
    INDEX,
    INT_MAX,
    BoundedType,
    DimsType,
    ItupleType,
    MdspanType,
    SpannedType,
    spanned,
)
from .base import Folder, PureOp, require, require_word, strides_of
from .scalars import constant_of

if TYPE_CHECKING:
    from ..symbolic import Symbolic

ZIP_KINDS = ("add", "sub", "mul", "div", "rem", "cdiv")


def rank_of(value: SSAValue) -> int:
    require(isinstance(value.type, DimsType), "expected a shape or a tuple", value)
    assert isinstance(value.type, DimsType)
    return len(value.type.data)


class PackOp(PureOp):
    components = var_operand_def(INDEX)

    def verify_(self) -> None:
        require(rank_of(self.results[0]) == len(self.components), "the type has another rank")

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return fit_an_int(meaning, self.components, "invalid-shape")


@irdl_op_definition
class MdspanOp(PackOp):
    """A shape, from its extents."""

    name = "choreo.mdspan"
    result = result_def(MdspanType)
    assembly_format = "` ` `[` $components `]` attr-dict `:` type($result)"


@irdl_op_definition
class ItupleOp(PackOp):
    """A tuple, from its components."""

    name = "choreo.ituple"
    result = result_def(ItupleType)
    assembly_format = "` ` `[` $components `]` attr-dict `:` type($result)"


@irdl_op_definition
class SpanOp(PureOp):
    """The shape of a buffer or view: `x.span`."""

    name = "choreo.span"
    source = operand_def(SpannedType)
    result = result_def(MdspanType)
    assembly_format = "$source attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(
            rank_of(self.result) == spanned(self.source).rank,
            "the type has another rank",
            self.source,
            self.result,
        )


@irdl_op_definition
class ZipOp(PureOp):
    """Componentwise `add sub mul div rem cdiv` on shapes and tuples of one rank."""

    name = "choreo.zip"
    kind = prop_def(Word)
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    assembly_format = "$kind $lhs `,` $rhs attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_word(self.kind, ZIP_KINDS)
        require(
            rank_of(self.lhs) == rank_of(self.rhs) == rank_of(self.result),
            "ranks differ",
            *self.operands,
            self.result,
        )

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        if self.kind.data in ("div", "rem", "cdiv"):
            for a, b in zip(*map(meaning.components, self.operands), strict=True):
                yield from (nonzero(b), quotient_fits(a, b, -INT_MAX - 1))


@irdl_op_definition
class ComponentOp(PureOp):
    """One component of a shape or tuple: `s(1)`."""

    name = "choreo.component"
    source = operand_def()
    position = prop_def(Number)
    result = result_def(INDEX)
    assembly_format = "$source `[` $position `]` attr-dict"

    @property
    def axis(self) -> int:
        return int(self.position.value)

    def verify_(self) -> None:
        require(self.position.value in range(rank_of(self.source)), "no such component")

    def fold(self, builder: Folder) -> SSAValue | None:
        assert isinstance(self.source.type, DimsType)
        if isinstance(known := self.source.type.data[self.axis], int):
            return builder.index(known)
        owner = self.source.owner
        if isinstance(owner, PackOp):
            return owner.components[self.axis]
        return None


@irdl_op_definition
class CountOp(PureOp):
    """The product of the components: `|s|`."""

    name = "choreo.count"
    source = operand_def()
    result = result_def(INDEX)
    assembly_format = "$source attr-dict"

    def verify_(self) -> None:
        rank_of(self.source)

    def fold(self, builder: Folder) -> SSAValue | None:
        assert isinstance(self.source.type, DimsType)
        count = 1
        for dim in self.source.type.data:
            if not isinstance(dim, int):
                return None
            count *= dim
        return builder.index(count)


@irdl_op_definition
class ExtentOp(PureOp):
    """The extent that the caller gave a buffer parameter.

    `given` is unchecked. `checked` is what the entry checks have shown to match the signature.
    `stride` is instead the `n` of a stride such as `4n`, in a function that has `strides`.
    """

    name = "choreo.extent"
    kind = prop_def(Word)
    source = operand_def(SpannedType)
    position = prop_def(Number)
    result = result_def(INDEX)
    assembly_format = "$kind $source `[` $position `]` attr-dict"

    @property
    def axis(self) -> int:
        return int(self.position.value)

    def verify_(self) -> None:
        require_word(self.kind, ("given", "checked", "stride"))
        require(isinstance(self.source, BlockArgument), "expected a parameter")
        require(self.position.value in range(spanned(self.source).rank), "no such dimension")
        if self.kind.data == "stride":
            strides = strides_of(self.source)
            require(strides and strides[self.axis].is_given, "the call does not give this stride")


@irdl_op_definition
class BoundedOp(PureOp):
    """A bounded integer, from its value and its bound."""

    name = "choreo.bounded"
    value = operand_def(INDEX)
    bound = operand_def(INDEX)
    result = result_def(BoundedType)
    assembly_format = "$value `of` $bound attr-dict `:` type($result)"

    def verify_(self) -> None:
        stated, bound = self.result.type.data, constant_of(self.bound)
        require(None in (stated, bound) or stated == bound, "the type has another bound")


@irdl_op_definition
class ValueOp(PureOp):
    """The value of a bounded integer."""

    name = "choreo.value"
    source = operand_def(BoundedType)
    result = result_def(INDEX)
    assembly_format = "$source attr-dict"

    def fold(self, builder: Folder) -> SSAValue | None:
        return owner.value if isinstance(owner := self.source.owner, BoundedOp) else None


@irdl_op_definition
class BoundOp(PureOp):
    """The bound of a bounded integer: `#a`."""

    name = "choreo.bound"
    source = operand_def(BoundedType)
    result = result_def(INDEX)
    assembly_format = "$source attr-dict"

    def fold(self, builder: Folder) -> SSAValue | None:
        assert isinstance(self.source.type, BoundedType)
        if (known := self.source.type.data) is not None:
            return builder.index(known)
        return owner.bound if isinstance(owner := self.source.owner, BoundedOp) else None


@irdl_op_definition
class ComposeOp(PureOp):
    """`a # b`: the value `a * #b + b` with the bound `#a * #b`."""

    name = "choreo.compose"
    outer = operand_def(BoundedType)
    inner = operand_def(BoundedType)
    result = result_def(BoundedType)
    assembly_format = "$outer `,` $inner attr-dict `:` type($result)"


SHAPE_QUERIES = (ComponentOp, CountOp, ValueOp, BoundOp)
"""The ops that get an integer out of a shape, a tuple or a bounded integer."""


def bound_obligations(
    meaning: Symbolic, bounds: Sequence[SSAValue], what: str
) -> Iterator[Obligation]:
    """A bound or count may be 0 at run time, but not as a constant."""
    yield from fit_an_int(meaning, bounds, "invalid-shape")
    for value, bound in zip(bounds, meaning.polys(bounds), strict=True):
        least = int(constant_of(value) is not None)
        yield Obligation(
            ge(bound, least), "invalid-shape", [f"{what} is ", bound, f", below {least}"]
        )
