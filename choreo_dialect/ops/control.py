"""Branches and exits. An exit is the last op of its block."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_result_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator

from ..attributes import Word, word
from ..effects import Access, Effect, Kind
from ..obligations import Obligation
from ..traversal import ancestors
from ..types import BOOL, is_spanned
from .base import (
    ChoreoOp,
    parse_body,
    parse_value,
    print_body,
    region_with,
    require,
    require_word,
)
from .fragments import ApplyOp
from .loops import LOOPS
from .memory import DisjointOp
from .parallel import ConcurrentOp, DeferOp, DistributeOp, OnceOp, ParallelOp
from .regions import write
from .scalars import BinaryOp, ConstantOp, require_scalars

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

    from ..symbolic import Symbolic


class BranchOp(ChoreoOp):
    """Runs its first block if the condition holds, and else its second."""

    condition = operand_def(BOOL)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    result = opt_result_def()
    traits = traits_def(NoTerminator())
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def print_header(self, printer: Printer) -> None:
        pass

    @classmethod
    def parse_header(cls, parser: Parser) -> dict[str, Attribute]:
        return {}

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.condition)
        if self.result is not None:
            printer.print_string(" -> ")
            printer.print_attribute(self.result.type)
        self.print_header(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.then)
        if self.otherwise.block.first_op is not None:
            printer.print_string(" else")
            print_body(printer, self.otherwise)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser)
        types = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        properties = cls.parse_header(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        then = parse_body(parser)
        otherwise = parse_body(parser) if parser.parse_optional_keyword("else") else region_with()
        return cls.create(
            operands=[condition],
            result_types=types,
            properties=properties,
            attributes=attributes.data if attributes else {},
            regions=[then, otherwise],
        )

    @property
    def outcomes(self) -> list[SSAValue]:
        """The operands of the two `choreo.result` ops."""
        ends = (region.block.last_op for region in self.regions)
        return [end.value for end in ends if isinstance(end, ResultOp)]

    def verify_(self) -> None:
        require(not any(region.block.args for region in self.regions), "wrong block arguments")
        require(len(self.outcomes) == 2 * len(self.results), "expected a result from each block")
        if self.result is not None:
            require_scalars(self.result, *self.outcomes)


@irdl_op_definition
class IfOp(BranchOp):
    """`if`. With a result, both blocks end in `choreo.result`: a lazy `&&`, `||` or `?:`.

    With `guard`, the branches are two versions of the function's body, and the first runs when no
    written argument overlaps another. The guard is `unused` until a pass relies on it, then
    `relied`.
    """

    name = "choreo.if"
    SYNTAX: ClassVar[str] = (
        "$condition (`->` type($result))? (`guard` $guard)? attr-dict-with-keyword $then (`else` "
        "$otherwise)?"
    )
    guard = opt_prop_def(Word)

    def print_header(self, printer: Printer) -> None:
        write(printer, f" guard {self.guard.data}" if self.guard else None)

    @classmethod
    def parse_header(cls, parser: Parser) -> dict[str, Attribute]:
        is_guard = parser.parse_optional_keyword("guard")
        return {"guard": word(parser.parse_identifier())} if is_guard else {}

    def verify_(self) -> None:
        super().verify_()
        require_word(self.guard, ("unused", "relied"))
        require(not self.guard or _tests_disjointness(self.condition), "not a test of overlap")


@irdl_op_definition
class TeamOp(BranchOp):
    """`inthreads.async`: the threads for which the condition holds run the body, as a team.

    Disjoint teams run at the same time. Inside a team, a `choreo.once` and a barrier marked
    `implied` or `team` involve only the team's members.
    """

    name = "choreo.team"
    SYNTAX: ClassVar[str] = "$condition attr-dict-with-keyword $then"

    def __init__(self, condition: SSAValue) -> None:
        super().__init__(
            operands=[condition], result_types=[[]], regions=[region_with(), region_with()]
        )

    @property
    def block(self) -> Block:
        return self.then.block

    def verify_(self) -> None:
        super().verify_()
        require(not self.results and not self.otherwise.block.first_op, "a team has one block")


def _tests_disjointness(condition: SSAValue) -> bool:
    if isinstance(op := condition.owner, BinaryOp):
        return op.kind.data == "and" and all(map(_tests_disjointness, op.operands))
    return isinstance(op, DisjointOp | ConstantOp)


@irdl_op_definition
class ResultOp(ChoreoOp):
    """The value of one block of a `choreo.if`."""

    name = "choreo.result"
    value = operand_def()
    assembly_format = "$value attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), IfOp) and not self.next_op, "must end a choreo.if")


_SEALED = (ApplyOp, ConcurrentOp, ParallelOp, DistributeOp, OnceOp, DeferOp)


class ExitOp(ChoreoOp):
    """Leaves the ops around it, up to its target."""

    TARGETS: ClassVar[tuple[type[Operation], ...]]
    EFFECTS: ClassVar[Effect] = Effect.MAY_STOP

    def is_target(self, op: Operation) -> bool:
        return isinstance(op, self.TARGETS)

    @property
    def target(self) -> Operation:
        return next(filter(self.is_target, ancestors(self)))

    def verify_(self) -> None:
        require(self.next_op is None, "an exit must end its block")
        stops = (op for op in ancestors(self) if self.is_target(op) or isinstance(op, _SEALED))
        require((stop := next(stops, None)) and self.is_target(stop), "there is nothing to leave")


@irdl_op_definition
class BreakOp(ExitOp):
    """Leave the innermost loop."""

    name = "choreo.break"
    assembly_format = "attr-dict"
    TARGETS: ClassVar[tuple[type[Operation], ...]] = LOOPS


@irdl_op_definition
class ContinueOp(ExitOp):
    """End this iteration of the innermost loop."""

    name = "choreo.continue"
    assembly_format = "attr-dict"
    TARGETS: ClassVar[tuple[type[Operation], ...]] = LOOPS


@irdl_op_definition
class YieldOp(ExitOp):
    """`yield`: end this instance of the innermost parallel region."""

    name = "choreo.yield"
    assembly_format = "attr-dict"
    TARGETS: ClassVar[tuple[type[Operation], ...]] = (ParallelOp,)


@irdl_op_definition
class ReturnOp(ExitOp):
    """Leave the function with its results. A view is copied, unless it is a whole `heap` buffer."""

    name = "choreo.return"
    values = var_operand_def()
    assembly_format = "($values^)? attr-dict"

    def is_target(self, op: Operation) -> bool:
        return op.name == "choreo.func"

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, v) for v in self.operands if is_spanned(v.type)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return ()
