"""Statements on the elements of fragments: `apply` and the reductions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from ..attributes import Integers, Number, Word, word
from ..effects import Access, Kind, accesses
from ..traversal import enclosing, find, is_defined_in, walk
from ..types import F64, INDEX, SpannedType, element_type, is_integer, spanned
from .base import flag, region_with, require, require_same, require_word
from .memory import AddressOp, ElementOp, StoreOp
from .products import (
    FragmentOp,
    GroupOp,
    MmaLoadOp,
    MmaOp,
    MmaUpdateOp,
    computed_in,
    fragment_of,
    is_fragment,
    is_whole_fragment,
)
from .regions import Header, RegionOp, write
from .views import ViewOp

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


@irdl_op_definition
class ApplyOp(RegionOp, GroupOp):
    """Run the body once for each index of one or two constant extents, in any order or at once.

    The group runs it as one statement. The body reaches a fragment's elements only at its own
    variables: `[%i, %j]`, `[%i]` or `[%j]`, where the extents agree. Nothing in it synchronises.

    `scaling` marks the one that adds a `.scale` product, times its factors, to the accumulator.
    On a GPU, the passes lie `over` the threads as the elements of such a fragment do. Several
    threads hold each of the `rows` or `columns`, and all run its pass unless it must run `once`.
    """

    name = "choreo.apply"
    SYNTAX: ClassVar[str] = "(%index `in` $extents),* `scaling`? (`over` $over)? `once`?"
    extents = prop_def(Integers)
    scaling = opt_prop_def(UnitAttr)
    over = opt_prop_def(Word)
    once = opt_prop_def(UnitAttr)

    def __init__(self, shape: Sequence[int]) -> None:
        body = region_with([INDEX] * len(shape))
        super().__init__(properties={"extents": Integers(tuple(shape))}, regions=[body])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.extents.data

    @property
    def captured(self) -> list[SSAValue]:
        """The values from outside that the body uses."""
        used = dict.fromkeys(value for op in walk(self) for value in op.operands)
        return [value for value in used if not is_defined_in(value, self)]

    def reaches(self, fragment: SSAValue, indices: Sequence[SSAValue]) -> bool:
        """Whether the body may name this element."""
        pairs = list(zip(indices, spanned(fragment).dims, strict=True))
        own = list(zip(self.block.args, self.shape, strict=True))
        return is_whole_fragment(fragment) and pairs in (own, own[:1], own[1:])

    def print_header(self, printer: Printer) -> None:
        for axis, (variable, extent) in enumerate(zip(self.block.args, self.shape, strict=True)):
            write(printer, ", " if axis else " ", variable, f" in {extent}")
        write(printer, " scaling" if self.scaling else None)
        write(printer, self.over and f" over {self.over.data}", self.once and " once")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        def binding() -> tuple[Parser.Argument, int]:
            variable = parser.parse_argument(expect_type=False).resolve(INDEX)
            parser.parse_keyword("in")
            return variable, parser.parse_integer()

        bindings = parser.parse_comma_separated_list(parser.Delimiter.NONE, binding)
        extents = Integers(tuple(extent for _, extent in bindings))
        scaling = flag(parser.parse_optional_keyword("scaling"))
        over = word(parser.parse_identifier()) if parser.parse_optional_keyword("over") else None
        once = flag(parser.parse_optional_keyword("once"))
        variables = [variable for variable, _ in bindings]
        return (), variables, {"extents": extents, "scaling": scaling, "over": over, "once": once}

    def verify_(self) -> None:
        require(len(self.shape) in (1, 2) and min(self.shape) > 0, "expected one or two extents")
        self.require_arguments([INDEX] * len(self.shape))
        require_word(self.over, ("sums",) if len(self.shape) == 2 else ("rows", "columns"))
        require(find(self, (GroupOp, FragmentOp)) == [self], "its body has a group's statement")
        stored = [is_fragment(op.view) for op in find(self, StoreOp)]
        require(not self.scaling or stored == [True], "expected one store, to the accumulator")
        for op in (op for op in find(self, ElementOp) if is_fragment(op.view)):
            is_own = len(op.indices) == spanned(op.view).rank and self.reaches(op.view, op.indices)
            require(is_own and not isinstance(op, AddressOp), "an element is not this pass's own")


def group_statement(op: Operation) -> Operation:
    """The `choreo.apply` around `op`, or else `op`."""
    return enclosing(op, ApplyOp) or op


def fragments_in(statement: Operation) -> list[FragmentOp]:
    """The fragments that a statement names, in its body too."""
    values = (value for op in walk(statement) for value in op.operands if is_fragment(value))
    return list(dict.fromkeys(map(fragment_of, values)))


@irdl_op_definition
class AccumulateOp(ElementOp):
    """`v.at(i) += e` in an `apply` over `{i, j}`: the passes of a row add up, in any order.

    The value has the type that `v` computes in. `v` is partial until its `choreo.all_reduce`.
    """

    name = "choreo.accumulate"
    view = operand_def(SpannedType)  # again, as xDSL puts inherited operands last
    indices = var_operand_def(INDEX)
    value = operand_def()
    assembly_format = "$view `[` $indices `]` `by` $value attr-dict"

    def __init__(self, vector: SSAValue, row: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[vector, [row], value])

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.ATOMIC, self.view, self.indices)]

    def verify_(self) -> None:
        self.require_element()
        variables = apply.block.args if (apply := enclosing(self, ApplyOp)) else ()
        is_row = len(variables) == 2 and tuple(self.indices) == variables[:1]
        require(is_fragment(self.view) and is_row, "expected a row of a choreo.apply")
        require_same(self.value.type, computed_in(element_type(self.view)), "wrong type of value")


@irdl_op_definition
class ReduceOp(GroupOp):
    """Overwrite a fragment of rank 1 with the `max` or `sum` of one of rank 2 along a dimension.

    The elements are combined in any order, in f32 or better, and the result is converted.
    """

    name = "choreo.reduce"
    kind = prop_def(Word)
    vector = operand_def(SpannedType)
    matrix = operand_def(SpannedType)
    along = prop_def(Number)
    assembly_format = "$kind $vector `,` $matrix `along` $along attr-dict"

    def __init__(self, kind: str, vector: SSAValue, matrix: SSAValue, axis: int) -> None:
        properties = {"kind": word(kind), "along": Number.of(axis)}
        super().__init__(operands=[vector, matrix], properties=properties)

    @property
    def axis(self) -> int:
        return int(self.along.value)

    @property
    def combined_in(self) -> Attribute:
        element = element_type(self.matrix)
        if is_integer(element):
            return INDEX if self.kind.data == "sum" else element
        return F64 if element_type(self.vector) == F64 else computed_in(element)

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.matrix), Access(self, Kind.WRITE, self.vector)]

    def verify_(self) -> None:
        require_word(self.kind, ("max", "sum"))
        require(all(map(is_whole_fragment, self.operands)), "expected two fragments")
        dims = spanned(self.matrix).dims
        require(len(dims) == 2 and self.along.value in (0, 1), "no such dimension")
        require(
            spanned(self.vector).dims == (dims[1 - self.axis],), "shapes differ", *self.operands
        )


@irdl_op_definition
class AllReduceOp(GroupOp):
    """Complete the partial sums of a fragment of rank 1. It leaves whole sums as they are."""

    name = "choreo.all_reduce"
    vector = operand_def(SpannedType)
    assembly_format = "$vector attr-dict"

    def __init__(self, vector: SSAValue) -> None:
        super().__init__(operands=[vector])

    def accesses(self) -> Sequence[Access]:
        return [Access(self, kind, self.vector) for kind in (Kind.READ, Kind.WRITE)]

    def verify_(self) -> None:
        is_vector = is_whole_fragment(self.vector) and spanned(self.vector).rank == 1
        require(is_vector, "expected a fragment of rank 1")


def statements_on(fragment: FragmentOp) -> Iterator[tuple[Operation, int]]:
    """The ops that name it or a part of it, each with the number of that operand."""
    views: list[SSAValue] = [fragment.result]
    for use in (use for view in views for use in view.uses):
        if isinstance(use.operation, ViewOp):
            views += use.operation.results
        else:
            yield use.operation, use.index


def is_summed_into(fragment: FragmentOp) -> bool:
    """Whether it is kept in the type that its elements compute in."""
    kinds = MmaOp | MmaUpdateOp | AccumulateOp
    return any(isinstance(op, kinds) and not position for op, position in statements_on(fragment))


def is_only_loaded(view: SSAValue) -> bool:
    """Whether its loads could just as well fill registers in the layout of an operand."""
    if not isinstance(view.owner, FragmentOp):
        return False
    writers = (
        op
        for op, position in statements_on(view.owner)
        if any(access.writes and access.view is op.operands[position] for access in accesses(op))
    )
    element = element_type(view)
    return all(isinstance(op, MmaLoadOp) and element_type(op.view) == element for op in writers)
