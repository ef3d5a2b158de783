"""The dialect's types. Scalars are MLIR's builtin ones, and `si64` is the type of indices."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeGuard

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from .scalar_table import ROWS, ScalarRow

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer

STORAGES = ("global", "shared", "local", "frag")
INT_MAX = 2**31 - 1


class Scalar(NamedTuple):
    """What the language says about a scalar type. Floats have no `limits`."""

    name: str
    type: Attribute
    bytes: int
    limits: tuple[int, int] | None

    @property
    def is_float(self) -> bool:
        return self.limits is None

    @property
    def is_unsigned(self) -> bool:
        return self.limits is not None and self.limits[0] == 0


def _scalar(row: ScalarRow) -> Scalar:
    if row.format or row.name == "bool":
        return Scalar(
            row.name, getattr(builtin, row.mlir), row.bytes, None if row.format else (0, 1)
        )
    bits, signed = 8 * row.bytes, row.mlir.startswith("s")
    type = IntegerType(bits, Signedness.SIGNED if signed else Signedness.UNSIGNED)
    low = -(1 << bits - 1) if signed else 0
    return Scalar(row.name, type, row.bytes, (low, low + (1 << bits) - 1))


SCALARS = {name: _scalar(row) for name, row in ROWS.items()}
ALIASES = {alias: name for name, row in ROWS.items() for alias in row.aliases}
BOOL, INT, INDEX, F32, F64 = (SCALARS[name].type for name in ("bool", "s32", "s64", "f32", "f64"))
_BY_TYPE = {info.type: info for info in SCALARS.values()}
_BY_IDENTITY = {id(info.type): info for info in SCALARS.values()}  # hashing an attribute is slow


def scalar(type: Attribute) -> Scalar | None:
    if (info := _BY_IDENTITY.get(id(type))) or isinstance(type, Data):
        return info
    return _BY_TYPE.get(type)


def is_integer(type: Attribute) -> bool:
    """Whether `type` is an integer type or bool."""
    return (info := scalar(type)) is not None and not info.is_float


def is_float(type: Attribute) -> bool:
    return (info := scalar(type)) is not None and info.is_float


def size_in_bytes(type: Attribute) -> int:
    """Pointers, and values whose type only C++ knows, count as 8."""
    return info.bytes if (info := scalar(type)) else 8


Dim = int | str | None
"""An extent that is constant, named by a parameter's signature, or only known at run time."""


def _parse_dim(parser: AttrParser) -> Dim:
    if parser.parse_optional_punctuation("?"):
        return None
    return parser.parse_optional_identifier_or_str_literal() or parser.parse_integer()


def _parse_dims(parser: AttrParser) -> tuple[Dim, ...]:
    dims = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_dim(parser))
    return tuple(dims)


def _print_dims(printer: Printer, dims: tuple[Dim, ...]) -> None:
    def print_dim(dim: Dim) -> None:
        if isinstance(dim, str):
            printer.print_identifier_or_string_literal(dim)
        else:
            printer.print_string("?" if dim is None else str(dim))

    with printer.in_square_brackets():
        printer.print_list(dims, print_dim)


class DimsType(Data[tuple[Dim, ...]], TypeAttribute):
    """A fixed number of integers. The type records the values that are constant."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Dim, ...]:
        with parser.in_angle_brackets():
            return _parse_dims(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_dims(printer, self.data)


@irdl_attr_definition
class MdspanType(DimsType):
    """A shape: `!choreo.mdspan<[6, ?]>`."""

    name = "choreo.mdspan"


@irdl_attr_definition
class ItupleType(DimsType):
    """A tuple of integers: `!choreo.ituple<[3, ?]>`."""

    name = "choreo.ituple"


@irdl_attr_definition
class BoundedType(Data[int | None], TypeAttribute):
    """An integer together with its upper bound: `!choreo.bounded<6>`, `!choreo.bounded<?>`."""

    name = "choreo.bounded"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int | None:
        with parser.in_angle_brackets():
            return None if parser.parse_optional_punctuation("?") else parser.parse_integer()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{'?' if self.data is None else self.data}>")


class Spanned(NamedTuple):
    element: Attribute
    dims: tuple[Dim, ...]
    storage: str

    @property
    def rank(self) -> int:
        return len(self.dims)


@irdl_attr_definition
class SpannedType(Data[Spanned], TypeAttribute):
    """A buffer or a view: `!choreo.spanned<f32[6, ?], local>`.

    Parameters may name extents: `f32[N, N]`. Rank 0 is an assignable scalar. The storage `frag` is
    that of a `choreo.fragment`.
    """

    name = "choreo.spanned"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Spanned:
        with parser.in_angle_brackets():
            element, dims = parser.parse_type(), _parse_dims(parser)
            is_storable = isinstance(element, PointerType | ForeignType) or scalar(element)
            if not (is_storable or hasattr(element, "CPP_TYPE")):
                parser.raise_error(f"{element} is not an element type")
            parser.parse_punctuation(",")
            return Spanned(element, dims, parser.parse_keyword_in(STORAGES))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(self.data.element)
            _print_dims(printer, self.data.dims)
            printer.print_string(f", {self.data.storage}")


@irdl_attr_definition
class FutureType(ParametrizedAttribute, TypeAttribute):
    """A handle that holds a copy, perhaps in flight, and its destination: `!choreo.future`."""

    name = "choreo.future"


@irdl_attr_definition
class SlotsType(ParametrizedAttribute, TypeAttribute):
    """What futures become: numbered slots, each with storage and a pending copy."""

    name = "choreo.slots"


@irdl_attr_definition
class PointerType(Data[Attribute], TypeAttribute):
    """The address of an element: `!choreo.pointer<f32>`."""

    name = "choreo.pointer"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Attribute:
        with parser.in_angle_brackets():
            return parser.parse_type()

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(self.data)


@irdl_attr_definition
class ForeignType(Data[int], TypeAttribute):
    """A type that only C++ knows, such as a call's result: `!choreo.foreign<0>`.

    The number tells a function's foreign types apart; the first op that makes one defines it.
    """

    name = "choreo.foreign"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class EventType(Data[int], TypeAttribute):
    """An array of event slots, with its length: `!choreo.event<3>`."""

    name = "choreo.event"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class EventSlotType(ParametrizedAttribute, TypeAttribute):
    """One slot of an event: `!choreo.event_slot`."""

    name = "choreo.event_slot"


@irdl_attr_definition
class StreamType(ParametrizedAttribute, TypeAttribute):
    """A parameter that names a queue of a GPU: `!choreo.stream`."""

    name = "choreo.stream"


@irdl_attr_definition
class TensorMapType(ParametrizedAttribute, TypeAttribute):
    """What TMA knows of a global buffer: `!choreo.tensor_map`."""

    name = "choreo.tensor_map"


TENSOR_MAP = TensorMapType()
EVENT_SLOT = EventSlotType()
STREAM = StreamType()
FUTURE = FutureType()
SLOTS = SlotsType()
TYPES = (
    *(MdspanType, ItupleType, BoundedType, SpannedType),
    *(FutureType, SlotsType, PointerType, ForeignType),
    *(EventType, EventSlotType, StreamType, TensorMapType),
)


def is_spanned(type: Attribute) -> TypeGuard[SpannedType]:
    return type.__class__ is SpannedType


def is_opaque(type: Attribute) -> bool:
    """Whether the type belongs to another dialect. Passes only forward such values."""
    return not scalar(type) and not isinstance(type, TYPES)


def spanned(value: SSAValue) -> Spanned:
    assert is_spanned(value.type), value.type
    return value.type.data


def element_type(value: SSAValue) -> Attribute:
    """The element type of a buffer, view or pointer."""
    return value.type.data if isinstance(value.type, PointerType) else spanned(value).element
