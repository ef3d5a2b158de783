"""`print`, and the messages of run-time checks. Each is a function that writes to a C stream."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod

from choreo_dialect import ops
from choreo_dialect.diagnostics import Location
from choreo_dialect.provenance import view_name
from choreo_dialect.types import BOOL, INDEX, SCALARS, Scalar, element_type, size_in_bytes

from . import memory
from .arithmetic import DOUBLE, cast
from .code import Code, Index, listed
from .types import Memref, Value, info_of
from .unit import Unit, string

Piece = bytes | tuple[Value, Scalar]

_ADDRESS_SPACE = 2.0**47
_SURE_TO_FIT = 1 << 30


class Messages:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._symbols: dict[tuple[str | bytes, ...], str] = {}

    def show(self, code: Code, op: ops.PrintOp | ops.CheckOp, values: Sequence[Value]) -> None:
        """A warning is printed once. An error ends the process."""
        typed = zip(values, (info_of(value.type) for value in op.values), strict=True)
        pieces: list[Piece] = op.pieces(list(typed))
        if isinstance(op, ops.PrintOp):
            self._call(code, "print", pieces)
        else:
            self._report(code, "warn" if op.is_warning else "fail", op.code.data, pieces)

    def require_memory(
        self, code: Code, op: ops.AllocOp, buffer: Value, sizes: Sequence[Index]
    ) -> None:
        """`memref.alloc` notices neither a failure nor a size that overflows."""
        dynamic = [size for size in sizes if isinstance(size, Value)]
        factor = prod(size for size in sizes if isinstance(size, int))
        factor *= size_in_bytes(element_type(op.result))
        if not dynamic and factor < _SURE_TO_FIT:
            return
        arguments = [memory.start_address(code, buffer), *dynamic]
        with self._function("choreo_require_memory", arguments, code.location) as defined:
            symbol, inner, (address, *extents) = defined
            total = inner.constant(float(factor), "f64")
            for extent in extents:
                total = inner.apply(
                    "arith.mulf", total, cast(inner, extent, info_of(INDEX), DOUBLE)
                )
            is_null = inner.compare("eq", address, inner.index(0))
            most = inner.select(is_null, inner.zero("f64"), inner.constant(_ADDRESS_SPACE, "f64"))
            with inner.region(f"scf.if {inner.compare('ogt', total, most)}"):
                text = f"there is not enough memory for {view_name(op.result)}"
                self._report(inner, "fail", "limit", [text.encode()])
        code.call(symbol, *arguments)

    def _report(self, code: Code, kind: str, error_code: str, pieces: list[Piece]) -> None:
        severity = "warning" if kind == "warn" else "runtime error"
        head = f"{code.location}: {severity}: ".encode(errors="replace")
        self._call(code, kind, [head, *pieces, f" [{error_code}]\n".encode()])

    def _call(self, code: Code, kind: str, pieces: Sequence[Piece]) -> None:
        parts: list[str | bytes] = []
        """Texts, and the formats of the values between them."""
        values: list[Value] = []
        for piece in pieces:
            if not isinstance(piece, bytes):
                format, widest = _format(piece[1])
                parts.append(format)
                values.append(cast(code, *piece, widest))
            elif parts and isinstance(last := parts[-1], bytes):
                parts[-1] = last + piece
            else:
                parts.append(piece)
        if (key := (kind, *parts)) not in self._symbols:
            with self._function(f"choreo_{kind}", values, code.location) as defined:
                self._symbols[key] = defined[0]
                self._write(kind, parts, *defined)
        text = b"".join(part if isinstance(part, bytes) else b"{}" for part in parts)
        code.call(self._symbols[key], *values, comment=string(text.removesuffix(b"\n")))

    @contextmanager
    def _function(
        self, hint: str, arguments: Sequence[Value], at: Location
    ) -> Generator[tuple[str, Code, list[Value]]]:
        """Define a function that can take these arguments: its symbol, body and parameters."""
        code, symbol = Code(self.unit, at), self.unit.symbols.fresh(hint)
        parameters = [code.fresh(argument.type, "value") for argument in arguments]
        yield symbol, code, parameters
        code.do("return")
        declared = listed(f"{value}: {value.type}" for value in parameters)
        self.unit.definitions.append(code.function(f"func.func private @{symbol}({declared})"))

    def _global(self, code: Code, kind: str, hint: str, type: Memref, contents: str) -> Value:
        symbol = self.unit.symbols.fresh(hint)
        self.unit.definitions.append(f"memref.global {kind} @{symbol} : {type} = dense<{contents}>")
        return code.value(f"memref.get_global @{symbol} : {type}", type)

    def _write(
        self, kind: str, parts: Sequence[str | bytes], symbol: str, code: Code, values: list[Value]
    ) -> None:
        data = b"".join(part for part in parts if isinstance(part, bytes)) + b"\0"
        type, contents = Memref("i8", (len(data),)), f'"0x{data.hex().upper()}"'
        text = self._global(code, '"private" constant', f"{symbol}_text", type, contents)
        text = memory.cast(code, text, Memref("i8", (None,)))
        with ExitStack() as once:
            if kind == "warn":
                once.enter_context(code.region(f"scf.if {self._is_first_time(code, symbol)}"))
            opener = "choreo_begin_print" if kind == "print" else "choreo_begin_report"
            file, start, pending = code.result_of(opener, "index"), 0, iter(values)
            for part in parts:
                if isinstance(part, bytes):
                    span = map(code.index, (start, len(part)))
                    code.call("choreo_write_text", file, text, *span, comment=string(part))
                    start += len(part)
                else:
                    code.call(f"choreo_write_{part}", file, next(pending))
            code.call("choreo_stop" if kind == "fail" else "funlockfile", file)

    def _is_first_time(self, code: Code, symbol: str) -> Value:
        flag = self._global(code, '"private"', f"{symbol}_done", Memref("i32", ()), "0")
        text = f"memref.atomic_rmw assign {code.constant(1, 'i32')}, {flag}[]"
        done = code.value(f"{text} : (i32, {flag.type}) -> i32", "i32")
        return code.compare("eq", done, code.zero("i32"))


def _format(type: Scalar) -> tuple[str, Scalar]:
    """The support function that writes such a value, and the type that it takes."""
    if type.type == BOOL:
        return "bool", type
    if type.is_float:
        return "float", DOUBLE
    return "unsigned" if type.is_unsigned else "signed", SCALARS["u64"]
