"""The text of one function: its ops, the names of its values, and their locations."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager

from choreo_dialect.attributes import Number
from choreo_dialect.diagnostics import Location

from .types import Type, Value
from .unit import Symbols, Unit

Index = int | Value
"""A number of the type `index`, which may be known."""

_DEEPEST_INDENT = 40


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def types_of(values: Iterable[Value]) -> str:
    return listed(value.type for value in values)


class Code:
    def __init__(self, unit: Unit, location: Location) -> None:
        self.unit, self.location = unit, location
        self._home = location
        self._top: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self._names = Symbols()
        self._numbered = 0
        self._constants: dict[tuple[str, Type], Value] = {}

    def function(self, header: str) -> str:
        """The finished function."""
        return "\n".join([f"{header} {{", *self._top, *self._lines, f"}} {self._at(self._home)}"])

    def fresh(self, type: Type, hint: str | None = None) -> Value:
        if hint:
            return Value("%" + self._names.fresh(hint), type)
        self._numbered += 1
        return Value(f"%{self._numbered - 1}", type)

    def line(self, text: str) -> None:
        self._lines.append("  " * min(self._depth, _DEEPEST_INDENT) + text)

    def _at(self, location: Location) -> str:
        return self.unit.location(location)

    def do(self, text: str, comment: str = "") -> None:
        """An op, or the end of one."""
        self.line(f"{text} {self._at(self.location)}" + (f" // {comment}" if comment else ""))

    def value(self, text: str, type: Type, hint: str | None = None) -> Value:
        result = self.fresh(type, hint)
        self.do(f"{result} = {text}")
        return result

    def named(self, make: Callable[[], Value | None], hint: str | None) -> Value | None:
        """What `make` gives, with a name for its number if it is new and not used yet."""
        count, value = len(self._lines), make()
        if not (value and hint and len(self._lines) > count):
            return value
        if not (made := re.match(rf"( *){value}( = .*)", self._lines[-1])):
            return value
        value = value._replace(name=self.fresh(value.type, hint).name)
        self._lines[-1] = f"{made[1]}{value}{made[2]}"
        return value

    @contextmanager
    def at_top(self) -> Generator[None]:
        """Write at the start of the function, so that the values can be used anywhere."""
        saved = self._lines, self._depth, self.location
        self._lines, self._depth, self.location = self._top, 1, self._home
        yield
        self._lines, self._depth, self.location = saved

    @contextmanager
    def nested(self) -> Generator[list[str]]:
        """Collect the lines of a region, for an op whose header depends on them."""
        outer, location = self._lines, self.location
        self._lines = []
        self._depth += 1
        yield self._lines
        self._depth -= 1
        self._lines, self.location = outer, location

    def paste(self, lines: list[str]) -> None:
        self._lines += lines

    @contextmanager
    def region(self, header: str, attributes: str = "") -> Generator[None]:
        with self.nested() as body:
            yield
        self.line(f"{header} {{")
        self.paste(body)
        self.do(f"}} {attributes}".rstrip())

    def finish(self, terminator: str, values: Sequence[Value]) -> None:
        self.do(f"{terminator} {listed(values)} : {types_of(values)}" if values else terminator)

    def constant(self, number: float, type: Type) -> Value:
        literal = _literal(number, str(type))
        if (literal, type) not in self._constants:
            if type == "i1":
                text, hint = literal, literal
            elif isinstance(number, float):
                text, hint = f"{literal} : {type}", "cst"
            else:
                text = f"{literal} : {type}"
                hint = f"c{literal}" if type == "index" else f"c{literal}_{type}"
            with self.at_top():
                made = self.value(f"arith.constant {text}", type, hint.replace("-", "_"))
            self._constants[literal, type] = made
        return self._constants[literal, type]

    def zero(self, type: Type) -> Value:
        return self.constant(0.0 if "f" in str(type) else 0, type)

    def index(self, number: Index) -> Value:
        return self.constant(number, "index") if isinstance(number, int) else number

    def truth(self, value: Value) -> bool | None:
        """The value of an `i1`, if it is a constant."""
        known = (b for b in (True, False) if self._constants.get((str(b).lower(), "i1")) == value)
        return next(known, None)

    def apply(self, op: str, *operands: Value) -> Value:
        """An op whose operands and result have one type."""
        return self.value(f"{op} {listed(operands)} : {operands[0].type}", operands[0].type)

    def convert(self, op: str, value: Value, type: Type, hint: str | None = None) -> Value:
        """A cast, unless the value has that type already."""
        if value.type == type:
            return value
        return self.value(f"{op} {value} : {value.type} to {type}", type, hint)

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        op = "arith.cmpf" if "f" in str(a.type) else "arith.cmpi"
        return self.value(f"{op} {predicate}, {a}, {b} : {a.type}", "i1")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.value(f"arith.select {condition}, {a}, {b} : {a.type}", a.type)

    def negate(self, condition: Value) -> Value:
        return self.apply("arith.xori", condition, self.constant(1, "i1"))

    def all_of(self, conditions: Iterable[Value]) -> Value:
        return self._joined("arith.andi", conditions, neutral=True)

    def any_of(self, conditions: Iterable[Value]) -> Value:
        return self._joined("arith.ori", conditions, neutral=False)

    def _joined(self, op: str, conditions: Iterable[Value], *, neutral: bool) -> Value:
        result: Value | None = None
        for condition in conditions:
            if self.truth(condition) is not neutral:
                result = self.apply(op, result, condition) if result else condition
        return result or self.constant(neutral, "i1")

    def add(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        if a == 0 or b == 0:
            return a or b
        return self.apply("arith.addi", self.index(a), self.index(b))

    def multiply(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if a == 0 or b == 0:
            return 0
        if a == 1 or b == 1:
            return b if a == 1 else a
        return self.apply("arith.muli", self.index(a), self.index(b))

    def dot(self, a: Iterable[Index], b: Iterable[Index], start: Index = 0) -> Index:
        for pair in zip(a, b, strict=True):
            start = self.add(start, self.multiply(*pair))
        return start

    def call(self, symbol: str, *arguments: Value, comment: str = "") -> None:
        self.do(self._call(symbol, arguments, "()"), comment)

    def result_of(self, symbol: str, type: Type, *arguments: Value) -> Value:
        return self.value(self._call(symbol, arguments, type), type)

    def _call(self, symbol: str, arguments: Sequence[Value], result: Type) -> str:
        self.unit.refer_to(symbol)
        return f"func.call @{symbol}({listed(arguments)}) : ({types_of(arguments)}) -> {result}"

    @contextmanager
    def loops(self, sizes: Sequence[Index], attributes: str = "") -> Generator[list[Value]]:
        """A nest over every index of a shape. The attributes go on its outermost loop."""
        indices = [self.fresh("index", "i") for _ in sizes]
        with ExitStack() as nest:
            for index, size in zip(indices, sizes, strict=True):
                bounds = f"{self.index(0)} to {self.index(size)} step {self.index(1)}"
                nest.enter_context(self.region(f"scf.for {index} = {bounds}", attributes))
                attributes = ""
            yield indices


def _literal(number: float, type: str) -> str:
    if type == "i1":
        return "true" if number else "false"
    if not isinstance(number, float):
        half = 1 << (63 if type == "index" else int(type[1:]) - 1)
        return str((number + half) % (2 * half) - half)
    if math.isfinite(number):
        return Number.of(number).data
    bits = struct.pack(">" + {"f16": "e", "f64": "d"}.get(type, "f"), number)
    return "0x" + bits.hex().upper()
