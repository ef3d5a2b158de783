"""Functions, and how far each has come through the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import StringAttr, TupleType, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, traits_def
from xdsl.traits import IsolatedFromAbove

from ..attributes import Integers, Number, Texts, Word, Words, word
from ..effects import Effect
from ..strides import parse_strides
from ..traversal import find
from ..types import STREAM, is_spanned, scalar
from .base import require, require_word
from .parallel import ParallelOp
from .regions import Header, RegionOp, write

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


class Stage(IntEnum):
    """A function only gets past `UNCHECKED` by passing all the checks."""

    UNCHECKED = 0
    CHECKED = 1
    OPTIMIZED = 2
    LOWERED = 3


def _kind(type: Attribute | None) -> object:
    return (type.data.element, type.data.rank) if type and is_spanned(type) else type


@irdl_op_definition
class FuncOp(RegionOp):
    """A `__co__` function, or with `prototype` its declaration.

    The type of several results is a `tuple`.
    `on_device` lists the parameters that are declared `global`. `stage` is `checked`, `optimized`
    or `lowered`; a function without one is checked before it is printed. `ran` lists the passes
    that need not run on it again, and `proved` counts the obligations that the checks have proved.

    A `stream_ordered` function is called by a framework on a GPU: its buffer arguments and its
    result are device memory, and it queues its work on the caller's stream without waiting for it.

    With `strides`, it is a variant for arguments that are not dense. Each parameter has a text,
    which is empty or has a word for each dimension: `0`, `1` or `-1`; `4n`, for 4 times a positive
    number that the call gives; or `@2`, for the stride of dimension 2 times its extent. The
    elements of an argument that is written must be distinct.
    """

    name = "choreo.func"
    SYNTAX: ClassVar[str] = (
        "`prototype`? @name `(` (%argument `:` type),* `)` (`->` $result_type)? (`on_device` "
        "$on_device)? `stream_ordered`? (`strides` $strides)? (`stage` $stage)? (`ran` $ran)? "
        "(`proved` $proved)?"
    )
    sym_name = prop_def(StringAttr)
    result_type = opt_prop_def(Attribute)
    prototype = opt_prop_def(UnitAttr)
    on_device = opt_prop_def(Integers)
    stream_ordered = opt_prop_def(UnitAttr)
    strides = opt_prop_def(Texts)
    stage = opt_prop_def(Word)
    ran = opt_prop_def(Words)
    proved = opt_prop_def(Number)
    traits = traits_def(IsolatedFromAbove())
    EFFECTS: ClassVar[Effect] = Effect.NONE

    @property
    def overload(self) -> tuple[object, ...]:
        """The key that distinguishes this function from its C++ overloads."""
        return self.sym_name.data, *(_kind(argument.type) for argument in self.block.args)

    @property
    def returned_types(self) -> tuple[Attribute, ...]:
        if isinstance(self.result_type, TupleType):
            return self.result_type.types.data
        return () if self.result_type is None else (self.result_type,)

    @property
    def reached(self) -> Stage:
        return Stage[self.stage.data.upper()] if self.stage else Stage.UNCHECKED

    def reach(self, stage: Stage) -> None:
        if stage > self.reached:
            self.stage = word(stage.name.lower())

    @property
    def passes_run(self) -> tuple[str, ...]:
        return self.ran.data if self.ran else ()

    def print_header(self, printer: Printer) -> None:
        printer.print_string(" prototype " if self.prototype else " ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_list(self.block.args, printer.print_block_argument)
        if self.result_type is not None:
            printer.print_string(" -> ")
            printer.print_attribute(self.result_type)
        if self.on_device is not None:
            printer.print_string(f" on_device {list(self.on_device.data)}")
        write(printer, " stream_ordered" if self.stream_ordered else None)
        if self.strides is not None:
            printer.print_string(" strides ")
            self.strides.print_parameter(printer)
        write(printer, f" stage {self.stage.data}" if self.stage else None)
        write(printer, f" ran [{', '.join(self.ran.data)}]" if self.ran else None)
        write(printer, f" proved {self.proved.data}" if self.proved else None)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        def parameter() -> Parser.Argument:
            argument = parser.parse_argument()
            argument.location = parser.parse_optional_location()
            return argument

        prototype = UnitAttr() if parser.parse_optional_keyword("prototype") else None
        name = parser.parse_symbol_name()
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parameter)
        result = parser.parse_type() if parser.parse_optional_punctuation("->") else None
        properties: dict[str, Attribute | None] = {"sym_name": name, "result_type": result}
        if parser.parse_optional_keyword("on_device"):
            properties["on_device"] = Integers(Integers.parse_parameter(parser))
        if parser.parse_optional_keyword("stream_ordered"):
            properties["stream_ordered"] = UnitAttr()
        if parser.parse_optional_keyword("strides"):
            properties["strides"] = Texts(Texts.parse_parameter(parser))
        if parser.parse_optional_keyword("stage"):
            properties["stage"] = word(parser.parse_identifier())
        if parser.parse_optional_keyword("ran"):
            properties["ran"] = Words(Words.parse_parameter(parser))
        if parser.parse_optional_keyword("proved"):
            properties["proved"] = Number.of(parser.parse_integer())
        return (), arguments, properties | {"prototype": prototype}

    def verify_(self) -> None:
        require((parent := self.parent_op()) and not parent.parent, "must stand in the module")
        require_word(self.stage, [stage.name.lower() for stage in Stage if stage])
        for type in (argument.type for argument in self.block.args):
            is_buffer = is_spanned(type) and type.data.rank and scalar(type.data.element)
            is_passable = is_buffer or scalar(type) or type == STREAM
            require(is_passable, "a parameter is a scalar, a buffer or a stream")
        self._verify_strides()
        if isinstance(self.result_type, TupleType):
            parts = (t.data.element if is_spanned(t) else t for t in self.returned_types)
            is_valid = len(self.returned_types) > 1 and all(map(scalar, parts))
            require(is_valid, "a tuple holds two or more scalars or buffers")
        streams = [argument.index for argument in self.block.args if argument.type == STREAM]
        for region in find(self, ParallelOp):
            require(not region.stream or region.stream.value in streams, "no such stream")

    def _verify_strides(self) -> None:
        if self.strides is None:
            return
        require(
            len(self.strides.data) == len(self.block.args), "expected strides for each parameter"
        )
        for argument, text in zip(self.block.args, self.strides.data, strict=True):
            strides = parse_strides(text.decode(errors="replace"))
            rank = argument.type.data.rank if is_spanned(argument.type) else 0
            require(strides is not None and len(strides) in (0, rank), "bad strides", argument)

    def require_results(self, values: Sequence[SSAValue]) -> None:
        if [_kind(value.type) for value in values] != list(map(_kind, self.returned_types)):
            require(False, f"the function returns {self.result_type or 'nothing'}", *values)
