"""What all ops share: the base class, and the pieces of their assembly formats."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, cast

from xdsl.dialects.builtin import DenseArrayBase, UnitAttr, i32
from xdsl.ir import Attribute, Block, BlockArgument, IRNode, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.traits import HasCanonicalizationPatternsTrait
from xdsl.utils.exceptions import VerifyException

from ..attributes import Texts, Word
from ..effects import Access, DerivedEffects, Described, Effect
from ..levels import LEVEL_NAMES, Level
from ..obligations import Obligation, whole_views
from ..strides import Strides, parse_strides
from ..types import FUTURE

if TYPE_CHECKING:
    from xdsl.parser import Parser, UnresolvedOperand
    from xdsl.pattern_rewriter import RewritePattern
    from xdsl.printer import Printer

    from ..symbolic import Symbolic


def defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined here", operand.span)
    return values[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return defined_value(parser, parser.parse_unresolved_operand())


class _OpClass(ABCMeta):
    # Passes ask `isinstance` all the time, and no op is a virtual subclass.
    __instancecheck__ = type.__instancecheck__  # pyright: ignore[reportAssignmentType]


class _Folds(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        from ..folding import Fold  # which needs the builder, and so all the ops

        return (Fold(),)


class ChoreoOp(Described, IRDLOperation, metaclass=_OpClass):
    """An op that describes itself: see `Described`, `obligations` and `shared_per`.

    An `assembly_format` of a subclass leaves out the types of the operands.
    """

    SYNTAX: ClassVar[str] = ""
    """The `assembly_format`. An op with a custom parser gives the equivalent, without its body."""
    PURE: ClassVar[bool] = False
    TAKES_RAGGED_VIEWS: ClassVar[bool] = False
    """Whether it clips its views to their frames by itself."""
    traits = traits_def(DerivedEffects(), _Folds())
    # The same as xDSL's, without a call into Python for each look-up in a set or a dict.
    __eq__, __hash__ = object.__eq__, object.__hash__  # pyright: ignore[reportAssignmentType]

    def __init_subclass__(cls) -> None:
        if syntax := vars(cls).get("assembly_format"):
            cls.assembly_format = None  # or xDSL would compile it now
            cls.SYNTAX = syntax  # pyright: ignore[reportConstantRedefinition]
            cls.__annotations__["SYNTAX"] = ClassVar[str]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        from .formats import compiled_format

        return compiled_format(cls, cls.SYNTAX).parse(parser, cls)

    def print(self, printer: Printer) -> None:
        from .formats import compiled_format

        compiled_format(type(self), self.SYNTAX).print(printer, self)

    def is_ancestor(self, op: IRNode) -> bool:
        """xDSL asks at every insertion, and would climb a whole chain of `else if` to answer."""
        if op is self or any(block.first_op for region in self.regions for block in region.blocks):
            return super().is_ancestor(op)
        return not isinstance(op, Operation) and op.parent_op() is self

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        """The op's preconditions, ordered so that each may assume the earlier ones."""
        return whole_views(meaning, self, f"{self.name} would get all of it")

    def may_pass_edge(self, view: SSAValue) -> bool:
        """Whether this operand, if global, may lie wholly past the far edge of its frame."""
        return False

    @property
    def shared_per(self) -> Level | None:
        """The level whose inner instances all share this object or statement, if any."""
        return None

    @property
    def is_speculatable(self) -> bool:
        """Whether the op may also run where the program would not have run it."""
        return self.PURE

    def fold(self, builder: Folder) -> SSAValue | None:
        """A simpler value equal to the result."""
        return None


class PureOp(ChoreoOp):
    """Only computes its result from its operands: it may be merged, or dropped if unused."""

    PURE: ClassVar[bool] = True
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def accesses(self) -> Sequence[Access]:
        return ()


class Shareable(ChoreoOp):
    """An op that, with `per LEVEL`, is shared by all instances of the regions inside that level."""

    @property
    def shared_per(self) -> Level | None:
        per = self.properties.get("per")
        return Level.named(per) if isinstance(per, Word) else None

    def require_level(self) -> None:
        per = self.properties.get("per")
        require_word(per if isinstance(per, Word) else None, LEVEL_NAMES[:2])


class AsyncOp(ChoreoOp):
    """May assign a `future`. If `asynchronous`, its accesses happen at any time up to the wait.

    A subclass declares `future`, `asynchronous` and `in_flight`. `in_flight` records the proof that
    no access conflicts with the op before its wait; without it, the op completes when issued.
    """

    if TYPE_CHECKING:
        future: SSAValue | None
        asynchronous: UnitAttr | None
        in_flight: UnitAttr | None

    NOUN: ClassVar[str] = "copy"
    CONFLICTS: ClassVar[tuple[str, str]] = ("use-before-wait", "source-clobbered")
    """The error codes for accessing its output, and for writing its input, before the wait."""

    @property
    def awaited(self) -> Sequence[SSAValue]:
        """The futures that complete before it starts."""
        return ()

    def may_follow(self, earlier: AsyncOp) -> bool:
        """Whether this op is ordered after `earlier`, so that the two cannot conflict."""
        return False

    def make_synchronous(self) -> None:
        """Drop its futures."""
        if isinstance(sizes := self.properties.get("operandSegmentSizes"), DenseArrayBase):
            operands = iter(self.operands)
            counts = cast(Sequence[int], sizes.get_values())
            kept = [sum(next(operands).type != FUTURE for _ in range(n)) for n in counts]
            self.properties["operandSegmentSizes"] = segments(*kept)
        self.operands = [operand for operand in self.operands if operand.type != FUTURE]
        self.asynchronous = self.in_flight = None


def shared_per(op: Operation) -> Level | None:
    return op.shared_per if isinstance(op, ChoreoOp) else None


class Folder(Protocol):
    """What folding needs of a builder, which inserts before the op."""

    def constant(self, value: float, type: Attribute) -> SSAValue: ...

    def index(self, value: int) -> SSAValue: ...

    def cast(self, value: SSAValue, type: Attribute, *, exact: bool = False) -> SSAValue: ...


def require(condition: object, message: str, *culprits: SSAValue | Attribute | None) -> None:
    """Raise VerifyException unless `condition` holds, naming the types of `culprits`."""
    if not condition:
        types = (each.type if isinstance(each, SSAValue) else each for each in culprits)
        named = " and ".join(dict.fromkeys(str(type or "nothing") for type in types))
        raise VerifyException(f"{message}: got {named}" if named else message)


def require_same(first: Attribute | None, second: Attribute, message: str) -> None:
    require(first == second, message, first, second)


def require_word(word: Word | None, allowed: Collection[str]) -> None:
    if word is not None:
        require(word.data in allowed, f"'{word.data}' is not one of {', '.join(allowed)}")


def region_with(arguments: Sequence[Attribute] = ()) -> Region:
    return Region(Block(arg_types=arguments))


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    region = parser.parse_region(arguments or None)
    if not region.blocks:
        region.add_block(Block())
    return region


UNIT = UnitAttr()


def flag(present: object) -> UnitAttr | None:
    return UNIT if present else None


@cache
def segments(*lengths: int) -> Attribute:
    """The `operandSegmentSizes` of an op with several lists of operands."""
    return DenseArrayBase.from_list(i32, lengths)


def strides_of(buffer: SSAValue) -> Strides:
    """Empty, unless this is a parameter that its function's `strides` describe."""
    if not isinstance(buffer, BlockArgument) or not (function := buffer.block.parent_op()):
        return ()
    texts = function.properties.get("strides")
    if not isinstance(texts, Texts):
        return ()
    return parse_strides(texts.data[buffer.index].decode()) or ()
