"""Structured control flow. Blocks need no terminator; an exit, if any, is a block's last op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator

from ..attributes import Integers, Number, Word, word
from ..traversal import ancestors, enclosing, find
from ..types import BOOL, INDEX, SLOTS, BoundedType
from .base import (
    ChoreoOp,
    parse_body,
    parse_value,
    print_body,
    region_with,
    require,
    require_word,
)
from .memory import AllocOp, StoreOp
from .scalars import constant_of, require_scalars

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

LEVELS = ("block", "group", "thread")
_LOOP_FLAGS = ("vectorize", "independent", "streaming")


class RegionOp(ChoreoOp):
    """An op with one body, written `HEADER [attributes {..}] { BODY }`."""

    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @property
    def block(self) -> Block:
        return self.regions[0].block

    def print_header(self, printer: Printer) -> None:
        pass

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        return (), (), {}

    def print(self, printer: Printer) -> None:
        self.print_header(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, arguments, properties = cls.parse_header(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            operands=operands,
            properties={name: value for name, value in properties.items() if value is not None},
            attributes=attributes.data if attributes else {},
            regions=[parse_body(parser, arguments)],
        )

    def require_arguments(self, types: Sequence[Attribute]) -> None:
        require([a.type for a in self.block.args] == list(types), "wrong block arguments")


Header = tuple[Sequence[SSAValue], Sequence["Parser.Argument"], dict[str, Attribute | None]]


def _write(printer: Printer, *items: str | SSAValue | None) -> None:
    for item in items:
        if isinstance(item, SSAValue):
            printer.print_ssa_value(item)
        elif item:
            printer.print_string(item)


def _after(parser: Parser, keyword: str) -> SSAValue:
    parser.parse_characters(keyword)
    return parse_value(parser)


def _print_bindings(printer: Printer, op: RegionOp, keyword: str) -> None:
    for position, (variable, bound) in enumerate(zip(op.block.args, op.operands, strict=True)):
        _write(printer, ", " if position else " ", variable, f" {keyword} ", bound)


def _parse_bindings(
    parser: Parser, keyword: str
) -> list[tuple[Parser.UnresolvedArgument, SSAValue]]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.NONE,
        lambda: (parser.parse_argument(expect_type=False), _after(parser, keyword)),
    )


def bounded_by(bound: SSAValue) -> BoundedType:
    constant = constant_of(bound)
    return BoundedType(None if constant is None else int(constant))


@irdl_op_definition
class ScopeOp(RegionOp):
    """A block that only ends the life of what it declares."""

    name = "choreo.scope"

    def verify_(self) -> None:
        self.require_arguments(())


@irdl_op_definition
class WithOp(RegionOp):
    """`with`: declare bounded variables, which are 0. `where` lists pairs that are one variable."""

    name = "choreo.with"
    bounds = var_operand_def(INDEX)
    where = opt_prop_def(Integers)

    @property
    def twins(self) -> list[tuple[BlockArgument, BlockArgument]]:
        variables = [self.block.args[i] for i in (self.where.data if self.where else ())]
        return list(zip(variables[::2], variables[1::2], strict=True))

    def print_header(self, printer: Printer) -> None:
        _print_bindings(printer, self, "in")
        for position, (a, b) in enumerate(self.twins):
            _write(printer, ", " if position else " where ", a, " = ", b)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        bindings = _parse_bindings(parser, "in")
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
    unroll = opt_prop_def(Number)

    @property
    def variable(self) -> BlockArgument:
        return self.block.args[0]

    @property
    def step(self) -> int:
        return int(self.stride.value)

    def print_options(self, printer: Printer) -> None:
        _write(printer, f" step {self.step}" if self.step != 1 else None)
        _write(printer, *(f" {f}" for f in _LOOP_FLAGS if f in self.properties))
        _write(printer, f" unroll {self.unroll.data}" if self.unroll else None)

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
    over = operand_def(BoundedType)
    low = operand_def(INDEX)
    high = operand_def(INDEX)

    def print_header(self, printer: Printer) -> None:
        _write(printer, " ", self.variable, " = ", self.over, "(", self.low, " : ", self.high, ")")
        self.print_options(printer)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        variable = parser.parse_argument(expect_type=False)
        operands = [_after(parser, mark) for mark in "=(:"]
        parser.parse_punctuation(")")
        return operands, [variable.resolve(operands[0].type)], cls.parse_options(parser)

    def verify_(self) -> None:
        self.require_arguments([self.over.type])
        self.require_step()


@irdl_op_definition
class ForOp(CountedLoopOp):
    """A counted loop. `independent`: its iterations share only variables, and what they read.

    `streaming`: its sole store bypasses the cache if the view that it writes is large.
    """

    name = "choreo.for"
    low = operand_def(INDEX)
    high = operand_def(INDEX)

    @property
    def constant_trips(self) -> int | None:
        low, high = map(constant_of, self.operands)
        if low is None or high is None:
            return None
        return max(0, -((int(low) - int(high)) // self.step))

    @property
    def sole_store(self) -> StoreOp | None:
        """The store that ends the body, if no other writes anything declared outside the loop."""
        last = self.block.last_op
        others = (op for op in find(self, StoreOp) if op is not last)
        private = all(op.view.owner in find(self, AllocOp) for op in others)
        return last if isinstance(last, StoreOp) and last.indices and private else None

    def print_header(self, printer: Printer) -> None:
        _write(printer, " ", self.variable, " = ", self.low, " to ", self.high)
        self.print_options(printer)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        variable = parser.parse_argument(expect_type=False).resolve(INDEX)
        return [_after(parser, "="), _after(parser, "to")], [variable], cls.parse_options(parser)

    def verify_(self) -> None:
        self.require_arguments([INDEX])
        self.require_step()


@irdl_op_definition
class LoopOp(RegionOp):
    """Repeat until an exit. `while (c)` begins its body with a `break` unless `c`."""

    name = "choreo.loop"

    def verify_(self) -> None:
        self.require_arguments(())


@irdl_op_definition
class ParallelOp(RegionOp):
    """One level of `parallel`: run the body for every index, in any order or at once."""

    name = "choreo.parallel"
    counts = var_operand_def(INDEX)
    level = opt_prop_def(Word)

    def print_header(self, printer: Printer) -> None:
        _print_bindings(printer, self, "by")
        _write(printer, f" : {self.level.data}" if self.level else None)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        bindings = _parse_bindings(parser, "by")
        stated = parser.parse_optional_punctuation(":")
        level = word(parser.parse_keyword_in(LEVELS)) if stated else None
        arguments = [variable.resolve(INDEX) for variable, _ in bindings]
        return [count for _, count in bindings], arguments, {"level": level}

    def verify_(self) -> None:
        require(self.counts, "expected a count")
        self.require_arguments(self.counts.types)
        require_word(self.level, LEVELS)
        outer = enclosing(self, ParallelOp)
        if outer and outer.level and self.level:
            in_order = LEVELS.index(outer.level.data) < LEVELS.index(self.level.data)
            require(in_order, "levels go from block to thread")


def implied_level(has_outer: bool, has_inner: bool) -> str:
    """The level of a region that does not state one."""
    return "thread" if not has_inner else "group" if has_outer else "block"


@irdl_op_definition
class OnceOp(RegionOp):
    """A collective statement: the instances inside `per` run the body once between them."""

    name = "choreo.once"
    per = prop_def(Word)

    def print_header(self, printer: Printer) -> None:
        _write(printer, f" per {self.per.data}")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        parser.parse_keyword("per")
        return (), (), {"per": word(parser.parse_identifier())}

    def verify_(self) -> None:
        self.require_arguments(())
        require_word(self.per, LEVELS[:2])


@irdl_op_definition
class BarrierOp(ChoreoOp):
    """The instances inside `per` wait for each other. `implied`: the program did not write it."""

    name = "choreo.barrier"
    per = prop_def(Word)
    implied = opt_prop_def(UnitAttr)
    assembly_format = "`per` $per (`implied` $implied^)? attr-dict"

    def verify_(self) -> None:
        require_word(self.per, LEVELS[:2])


@irdl_op_definition
class DistributeOp(RegionOp):
    """Share the range `[0, count)` out over the cores; the body runs one part of it.

    `work` estimates all of it in scalar operations, and is negative if unknown. An `outer` op
    leaves the cores to the ones inside it when it cannot fill them.
    """

    name = "choreo.distribute"
    count = operand_def(INDEX)
    work = operand_def()
    outer = opt_prop_def(UnitAttr)

    def print_header(self, printer: Printer) -> None:
        begin, end = self.block.args
        _write(printer, " ", begin, " to ", end, " of ", self.count, " work ", self.work)
        _write(printer, " outer" if self.outer else None)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        begin = parser.parse_argument(expect_type=False).resolve(INDEX)
        parser.parse_keyword("to")
        end = parser.parse_argument(expect_type=False).resolve(INDEX)
        operands = [_after(parser, "of"), _after(parser, "work")]
        outer = UnitAttr() if parser.parse_optional_keyword("outer") else None
        return operands, [begin, end], {"outer": outer}

    def verify_(self) -> None:
        self.require_arguments([INDEX, INDEX])
        require_scalars(self.work)


@irdl_op_definition
class DeferOp(RegionOp):
    """A copy in flight: the body runs at some time up to the slot's `choreo.complete`."""

    name = "choreo.defer"
    slots = operand_def(SLOTS)
    slot = operand_def(INDEX)

    def print_header(self, printer: Printer) -> None:
        _write(printer, " ", self.slots, "[", self.slot, "]")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        operands = [parse_value(parser), _after(parser, "[")]
        parser.parse_punctuation("]")
        return operands, (), {}

    def verify_(self) -> None:
        self.require_arguments(())


@irdl_op_definition
class IfOp(ChoreoOp):
    """`if`. With a result, both blocks end in `choreo.result`: a lazy `&&`, `||` or `?:`."""

    name = "choreo.if"
    condition = operand_def(BOOL)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    result = opt_result_def()
    traits = traits_def(NoTerminator())

    def print(self, printer: Printer) -> None:
        _write(printer, " ", self.condition)
        if self.result is not None:
            printer.print_string(" -> ")
            printer.print_attribute(self.result.type)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.then)
        if self.otherwise.block.first_op is not None:
            printer.print_string(" else")
            print_body(printer, self.otherwise)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_value(parser)
        types = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        attributes = parser.parse_optional_attr_dict_with_keyword()
        then = parse_body(parser)
        otherwise = parse_body(parser) if parser.parse_optional_keyword("else") else region_with()
        return cls.create(
            operands=[condition],
            result_types=types,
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
class ResultOp(ChoreoOp):
    """The value of one block of a `choreo.if`."""

    name = "choreo.result"
    value = operand_def()
    assembly_format = "$value attr-dict"

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), IfOp) and not self.next_op, "must end a choreo.if")


LOOPS = (ForeachOp, ForOp, LoopOp)
_SEALED = (ParallelOp, DistributeOp, OnceOp, DeferOp)


class ExitOp(ChoreoOp):
    """Leaves the ops around it, up to its target."""

    TARGETS: ClassVar[tuple[type[Operation], ...]]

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
    """Leave the function. A view is copied, unless it is a whole `heap` buffer."""

    name = "choreo.return"
    value = opt_operand_def()
    assembly_format = "($value^)? attr-dict"

    def is_target(self, op: Operation) -> bool:
        return op.name == "choreo.func"
