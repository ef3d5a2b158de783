"""The boundary with C++: host text, calls, output and run-time checks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVar

from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..attributes import Integers, Text, Texts, Word
from ..diagnostics import ERROR_CODES, WARNING_CODES
from ..effects import Access, Effect, Kind, passed_memory
from ..obligations import Obligation, whole_views
from ..types import BOOL, ForeignType, PointerType, SpannedType, StreamType
from .base import ChoreoOp, PureOp, require, require_word
from .scalars import require_scalars

if TYPE_CHECKING:
    from ..symbolic import Symbolic

T = TypeVar("T")


@irdl_op_definition
class HostOp(ChoreoOp):
    """C++ text that passes through unchanged."""

    name = "choreo.host"
    text = prop_def(Text)
    assembly_format = "$text attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def verify_(self) -> None:
        require((parent := self.parent_op()) and not parent.parent, "must stand in the module")


@irdl_op_definition
class CallOp(ChoreoOp):
    """Call C++. Views arrive as pointers; `read_only` lists those declared pointers to const.

    For each pointer that `by_reference` lists, the element itself is passed. `host_only`: the file
    declares the callee, and not as device code. It may throw: `throws never` says that it cannot,
    and `throws seen` that its text has a `throw`. Its result is foreign, unless the target needs
    the type that the file declares.

    On a GPU, it `sees threads` if it uses their numbers, shuffles or shared memory of its own, and
    `sees block` if it also waits for its block or reads its size.
    """

    name = "choreo.call"
    callee = prop_def(StringAttr)
    template = opt_prop_def(ArrayAttr[Attribute])
    arguments = var_operand_def()
    read_only = opt_prop_def(Integers)
    by_reference = opt_prop_def(Integers)
    host_only = opt_prop_def(UnitAttr)
    throws = opt_prop_def(Word)
    sees = opt_prop_def(Word)
    result = opt_result_def()
    assembly_format = (
        "$callee (`template` $template^)? `(` $arguments `)` (`read_only` $read_only^)?"
        " (`by_reference` $by_reference^)? (`host_only` $host_only^)?"
        " (`throws` $throws^)? (`sees` $sees^)? attr-dict (`:` type($result)^)?"
    )

    def effects(self) -> Effect:
        is_sure_to_return = self.throws is not None and self.throws.data == "never"
        return Effect.EXTERNAL if is_sure_to_return else Effect.EXTERNAL | Effect.MAY_STOP

    @property
    def is_seen_to_throw(self) -> bool:
        return self.throws is not None and self.throws.data == "seen"

    @property
    def sees_block(self) -> bool:
        return self.sees is not None and self.sees.data == "block"

    @property
    def references(self) -> tuple[int, ...]:
        return self.by_reference.data if self.by_reference else ()

    def verify_(self) -> None:
        require(re.fullmatch(r"(::)?[\w$]+(::[\w$]+)*", self.callee.data), "bad callee")
        require_word(self.throws, ("never", "seen"))
        require_scalars(*self.results)
        for argument in self.arguments:
            if not isinstance(argument.type, SpannedType | PointerType | StreamType):
                require_scalars(argument)
        require_word(self.sees, ("threads", "block"))
        pointers = (p for p, a in enumerate(self.arguments) if isinstance(a.type, PointerType))
        require(set(self.references) <= set(pointers), "only a pointer gives a reference")

    def accesses(self) -> Sequence[Access]:
        constant = self.read_only.data if self.read_only else ()
        return [
            Access(self, Kind.MAY_READ if position in constant else Kind.MAY_WRITE, view)
            for position, view in enumerate(map(passed_memory, self.operands))
            if view is not None
        ]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return whole_views(meaning, self, "C++ would get all of it")


@irdl_op_definition
class HostCastOp(PureOp):
    """`__to<"C++ type">(e)`."""

    name = "choreo.host_cast"
    input = operand_def()
    cpp_type = prop_def(Text)
    result = result_def(ForeignType)
    assembly_format = "$input `to` $cpp_type attr-dict `:` type($result)"
    IS_CAST: ClassVar[bool] = True


@irdl_op_definition
class DivisibleOp(PureOp):
    """Whether a division whose type only C++ knows has a value: of integers, not all do."""

    name = "choreo.divisible"
    dividend = operand_def()
    divisor = operand_def()
    result = result_def(BOOL)
    assembly_format = "$dividend `,` $divisor attr-dict"

    def verify_(self) -> None:
        require(not require_scalars(*self.operands), "expected a type that only C++ knows")


@irdl_op_definition
class HostLiteralOp(PureOp):
    """An argument for C++: a string, or without one `nullptr`."""

    name = "choreo.host_literal"
    string = opt_prop_def(Text)
    result = result_def(ForeignType)
    assembly_format = "(`string` $string^)? attr-dict `:` type($result)"


class MessageOp(ChoreoOp):
    texts = prop_def(Texts)

    def pieces(self, values: Sequence[T]) -> list[bytes | T]:
        """The message in order, with `values` standing for the op's own."""
        pieces: list[bytes | T] = [self.texts.data[0]]
        for value, text in zip(values, self.texts.data[1:], strict=True):
            pieces += [value, text]
        return [piece for piece in pieces if not isinstance(piece, bytes) or piece]

    def require_values(self, values: Sequence[SSAValue]) -> None:
        require(len(self.texts.data) == len(values) + 1, "expected one more text than values")
        for value in values:
            require_scalars(value)


@irdl_op_definition
class PrintOp(MessageOp):
    """Write texts and values, alternately, to the standard output in one piece."""

    name = "choreo.print"
    values = var_operand_def()
    assembly_format = "$texts `(` $values `)` attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.EXTERNAL

    def verify_(self) -> None:
        self.require_values(self.values)


@irdl_op_definition
class CheckOp(MessageOp):
    """Unless the condition holds, fail with a message. A warning's code prints it once instead."""

    name = "choreo.check"
    condition = operand_def(BOOL)
    code = prop_def(StringAttr)
    values = var_operand_def()
    assembly_format = "$condition $code $texts `(` $values `)` attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.MAY_STOP

    @property
    def is_warning(self) -> bool:
        return self.code.data not in ERROR_CODES

    def verify_(self) -> None:
        require(self.code.data in ERROR_CODES + WARNING_CODES, "unknown diagnostic code")
        self.require_values(self.values)


@irdl_op_definition
class InvalidOp(ChoreoOp):
    """A statement with a reported error, which may have done anything to its operands.

    It lets the checks go on to find independent errors. With `exits` it may leave its block.
    """

    name = "choreo.invalid"
    touched = var_operand_def()
    exits = opt_prop_def(UnitAttr)
    assembly_format = "`(` $touched `)` (`exits` $exits^)? attr-dict"

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return ()
