"""Bounded variables and loops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from ..attributes import Integers, Number
from ..effects import Effect
from ..obligations import Obligation, fit_an_int
from ..traversal import find
from ..types import INDEX, BoundedType
from .base import (
    require,
)
from .memory import AllocOp, StoreOp
from .regions import Header, RegionOp, parse_bindings, print_bindings, value_after, write
from .scalars import constant_of

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

    from ..symbolic import Symbolic

_LOOP_FLAGS = ("vectorize", "independent", "streaming", "narrow")


def bounded_by(bound: SSAValue) -> BoundedType:
    constant = constant_of(bound)
    return BoundedType(None if constant is None else int(constant))


@irdl_op_definition
class WithOp(RegionOp):
    """`with`: declare bounded variables, which are 0. `where` lists pairs that are one variable."""

    name = "choreo.with"
    SYNTAX: ClassVar[str] = "(%variable `in` $bounds),* (`where` (%variable `=` %variable),*)?"
    bounds = var_operand_def(INDEX)
    where = opt_prop_def(Integers)
    EFFECTS: ClassVar[Effect] = Effect.NONE

    @property
    def twins(self) -> list[tuple[BlockArgument, BlockArgument]]:
        variables = [self.block.args[i] for i in (self.where.data if self.where else ())]
        return list(zip(variables[::2], variables[1::2], strict=True))

    def print_header(self, printer: Printer) -> None:
        print_bindings(printer, self, "in")
        for position, (a, b) in enumerate(self.twins):
            write(printer, ", " if position else " where ", a, " = ", b)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        bindings = parse_bindings(parser, "in")
        names = [variable.name.text for variable, _ in bindings]

        def position() -> int:
            name = parser.parse_unresolved_operand().span
            if name.text not in names:
                parser.raise_error("expected a variable of this choreo.with", name)
            return names.index(name.text)

        pairs: list[int] = []
        while parser.parse_optional_characters("," if pairs else "where"):
            pairs.append(position())
            parser.parse_punctuation("=")
            pairs.append(position())
        arguments = [variable.resolve(bounded_by(bound)) for variable, bound in bindings]
        where = Integers(tuple(pairs)) if pairs else None
        return [bound for _, bound in bindings], arguments, {"where": where}

    def verify_(self) -> None:
        arguments, pairs = self.block.args, self.where.data if self.where else ()
        require(0 < len(arguments) == len(self.bounds), "expected a bound for each variable")
        require(all(isinstance(a.type, BoundedType) for a in arguments), "wrong block arguments")
        require(len(pairs) % 2 == 0 and set(pairs) <= set(range(len(arguments))), "bad `where`")


class CountedLoopOp(RegionOp):
    """`vectorize` lets float sums be reordered. `unroll 0` leaves the factor to the compiler."""

    stride = prop_def(Number)
    vectorize = opt_prop_def(UnitAttr)
    independent = opt_prop_def(UnitAttr)
    streaming = opt_prop_def(UnitAttr)
    narrow = opt_prop_def(UnitAttr)
    unroll = opt_prop_def(Number)
    EFFECTS: ClassVar[Effect] = Effect.NONE

    @property
    def variable(self) -> BlockArgument:
        return self.block.args[0]

    @property
    def step(self) -> int:
        return int(self.stride.value)

    def print_options(self, printer: Printer) -> None:
        write(printer, f" step {self.step}" if self.step != 1 else None)
        write(printer, *(f" {f}" for f in _LOOP_FLAGS if f in self.properties))
        write(printer, f" unroll {self.unroll.data}" if self.unroll else None)

    @staticmethod
    def parse_options(parser: Parser) -> dict[str, Attribute | None]:
        def number(keyword: str) -> Number | None:
            present = parser.parse_optional_keyword(keyword)
            return Number.of(parser.parse_integer()) if present else None

        options: dict[str, Attribute | None] = {"stride": number("step") or Number.of(1)}
        for flag in _LOOP_FLAGS:
            options[flag] = UnitAttr() if parser.parse_optional_keyword(flag) else None
        return options | {"unroll": number("unroll")}

    def require_step(self) -> None:
        require(self.stride.value == self.step > 0, "the step must be a positive integer")


@irdl_op_definition
class ForeachOp(CountedLoopOp):
    """`foreach`: run a `with` variable from `low` while it is below its bound plus `high`."""

    name = "choreo.foreach"
    SYNTAX: ClassVar[str] = (
        "%variable `=` $over `(` $low `:` $high `)` (`step` $stride)? `vectorize`? `independent`?"
        " `streaming`? `narrow`? (`unroll` $unroll)?"
    )
    over = operand_def(BoundedType)
    low = operand_def(INDEX)
    high = operand_def(INDEX)

    def print_header(self, printer: Printer) -> None:
        write(printer, " ", self.variable, " = ", self.over, "(", self.low, " : ", self.high, ")")
        self.print_options(printer)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        variable = parser.parse_argument(expect_type=False)
        operands = [value_after(parser, mark) for mark in "=(:"]
        parser.parse_punctuation(")")
        return operands, [variable.resolve(operands[0].type)], cls.parse_options(parser)

    def verify_(self) -> None:
        self.require_arguments([self.over.type])
        self.require_step()


@irdl_op_definition
class ForOp(CountedLoopOp):
    """A counted loop. `independent`: iterations share only scalar variables and read-only data.

    `streaming`: its sole store bypasses the cache if the view that it writes is large.
    `narrow`: its counter fits in 32 bits, also after the last step.
    """

    name = "choreo.for"
    SYNTAX: ClassVar[str] = (
        "%variable `=` $low `to` $high (`step` $stride)? `vectorize`? `independent`? `streaming`?"
        " `narrow`? (`unroll` $unroll)?"
    )
    low = operand_def(INDEX)
    high = operand_def(INDEX)

    @property
    def constant_trips(self) -> int | None:
        low, high = map(constant_of, self.operands)
        if low is None or high is None:
            return None
        return max(0, -((int(low) - int(high)) // self.step))

    def is_always_entered(self, meaning: Symbolic) -> bool:
        """Whether the value ranges of the bounds alone show that the loop runs at least once."""
        return (meaning.poly(self.high) - meaning.poly(self.low)).interval[0] > 0

    @property
    def sole_store(self) -> StoreOp | None:
        """The store that ends the body, if all other stores are to buffers declared in the loop."""
        last = self.block.last_op
        others = (op for op in find(self, StoreOp) if op is not last)
        private = all(op.view.owner in find(self, AllocOp) for op in others)
        return last if isinstance(last, StoreOp) and last.indices and private else None

    def print_header(self, printer: Printer) -> None:
        write(printer, " ", self.variable, " = ", self.low, " to ", self.high)
        self.print_options(printer)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        variable = parser.parse_argument(expect_type=False).resolve(INDEX)
        return (
            [value_after(parser, "="), value_after(parser, "to")],
            [variable],
            cls.parse_options(parser),
        )

    def verify_(self) -> None:
        self.require_arguments([INDEX])
        self.require_step()

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return fit_an_int(meaning, self.operands[:1], "invalid-value")


@irdl_op_definition
class LoopOp(RegionOp):
    """Repeat until an exit. `while (c)` begins its body with a `break` unless `c`."""

    name = "choreo.loop"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def verify_(self) -> None:
        self.require_arguments(())


LOOPS = (ForeachOp, ForOp, LoopOp)
