"""Compound atoms: what is not a polynomial, such as `N / 4`, with the facts that define it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import inf

from .formula import FALSE, TRUE, Formula, all_of, any_of, eq, ge, gt, le, lt
from .poly import ONE, ZERO, Atom, Interval, Monomial, Poly, Symbol, by_order, symbols_of


def truncated_quotient(a: int, b: int) -> int:
    """`a / b` as C++ computes it."""
    magnitude = abs(a) // abs(b)
    return magnitude if (a < 0) == (b < 0) else -magnitude


class Compound(Atom):
    def __init__(self, arguments: tuple[Poly, ...], interval: Interval) -> None:
        super().__init__(interval)
        self.arguments = arguments
        self.symbols = symbols_of(arguments)
        self.depth: int = 1 + max(map(depth_of, arguments))
        self._facts: Sequence[Formula] | None = None

    def operands(self) -> Sequence[Poly]:
        return self.arguments

    def facts(self) -> Sequence[Formula]:
        if self._facts is None:
            self._facts = self.define()
        return self._facts

    def define(self) -> Sequence[Formula]:
        return ()

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        raise NotImplementedError

    def compute(self, evaluate: Callable[[Poly], int]) -> int:
        """The atom's value, given those of its operands."""
        return self.rebuild([Poly.of(evaluate(argument)) for argument in self.arguments]).offset

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        arguments = [argument.substitute(values) for argument in self.arguments]
        if all(new is old for new, old in zip(arguments, self.arguments, strict=True)):
            return self.poly
        return self.rebuild(arguments)


def depth_of(poly: Poly) -> int:
    return max((atom.depth for atom in poly.atoms() if isinstance(atom, Compound)), default=0)


def _interned(key: object, arguments: Sequence[Poly], create: Callable[[], Atom]) -> Poly:
    table = max(symbols_of(arguments), key=by_order).compounds
    key = (key, *arguments)
    if key not in table:
        table[key] = create()
    return table[key].poly


def _grouped(poly: Poly) -> str:
    text = repr(poly)
    return f"({text})" if " " in text else text


class Quotient(Compound):
    """`a / b`, truncated. A divisor of 0 counts as 1, so that it may be computed anywhere."""

    def __init__(self, a: Poly, b: Poly) -> None:
        (low, high), (least, most) = a.interval, b.interval
        if least >= 0:
            least, most = max(least, 1), max(most, 1)
            low = _bound_quotient(low, most if low >= 0 else least)
            high = _bound_quotient(high, least if high >= 0 else most)
        else:
            high = max(-low, high)
            low = -high
        super().__init__((a, b), (low, high))

    def define(self) -> Sequence[Formula]:
        a, b = self.arguments
        rest = a - b * self.poly
        cases = [
            all_of((ge(a * s, 0), gt(b * t, 0), ge(rest * s, 0), lt(rest * s, b * t)))
            & ge(self.poly * (s * t), 0)
            for s in ((1,) if a.interval[0] >= 0 else (1, -1))
            for t in (1, -1)
        ]
        facts = [any_of((*cases, eq(b, 0) & eq(self.poly, a)))]
        # `i / C / B` is `i / (B * C)`, which is how a flat index is taken apart.
        if isinstance(inner := a.atom, Quotient):
            dividend, divisor = inner.arguments
            if (divisor * b).constant is None and min(divisor.interval[0], b.interval[0]) > 0:
                facts.append(eq(self.poly, quotient(dividend, divisor * b)))
        return facts

    def compute(self, evaluate: Callable[[Poly], int]) -> int:
        return truncated_quotient(evaluate(self.arguments[0]), evaluate(self.arguments[1]) or 1)

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        return quotient(*arguments)

    def __repr__(self) -> str:
        return " / ".join(map(_grouped, self.arguments))


def _bound_quotient(a: float, b: float) -> float:
    if abs(a) == inf:
        return a
    return 0 if b == inf else truncated_quotient(int(a), int(b))


class Remainder(Compound):
    """`a % b`, with the sign of `a`."""

    def __init__(self, a: Poly, b: Poly) -> None:
        low, high = a.interval
        largest = max(-b.interval[0], b.interval[1], 1) - 1
        super().__init__((a, b), (max(min(low, 0), -largest), min(max(high, 0), largest)))

    def define(self) -> Sequence[Formula]:
        a, b = self.arguments
        return (eq(self.poly, a - b * quotient(a, b)) | (eq(b, 0) & eq(self.poly, 0)),)

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        return remainder(*arguments)

    def __repr__(self) -> str:
        return " % ".join(map(_grouped, self.arguments))


def _multiples(a: Poly, b: Poly) -> tuple[Poly, Poly]:
    """`(q, r)` with `a == q * b + r` and `a / b == q + r / b`."""
    if a == b:
        return ONE, ZERO
    if len(b.terms) != 1:
        return ZERO, a
    ((factors, scale),) = b.terms.items()
    whole: dict[Monomial, int] = {}
    for monomial, coefficient in a.terms.items():
        if coefficient % scale == 0 and all(monomial.count(f) >= factors.count(f) for f in factors):
            left = list(monomial)
            for factor in factors:
                left.remove(factor)
            whole[tuple(left)] = coefficient // scale
    q = Poly(whole)
    rest = a - q * b
    if rest == 0 or (rest.interval[0] >= 0 and a.interval[0] >= 0 and b.interval[0] > 0):
        return q, rest
    return ZERO, a


def _is_below(a: Poly, b: Poly) -> bool:
    return a == 0 or (a.interval[0] >= 0 and a.interval[1] < b.interval[0])


def quotient(a: Poly, b: Poly | int) -> Poly:
    b = Poly.of(b)
    if b == 0:
        return a
    if a.constant is not None and b.constant is not None:
        return Poly.of(truncated_quotient(a.constant, b.constant))
    whole, rest = _multiples(a, b)
    if _is_below(rest, b):
        return whole
    if rest.constant is not None and b.constant is not None:
        return whole + quotient(rest, b)
    return whole + _interned(Quotient, (rest, b), lambda: Quotient(rest, b))


def remainder(a: Poly, b: Poly | int) -> Poly:
    b = Poly.of(b)
    if b == 0:
        return ZERO
    if a.constant is not None and b.constant is not None:
        return a - b * quotient(a, b)
    _, rest = _multiples(a, b)
    if _is_below(rest, b):
        return rest
    if rest.constant is not None and b.constant is not None:
        return remainder(rest, b)
    return _interned(Remainder, (rest, b), lambda: Remainder(rest, b))


def floor_quotient(a: Poly, b: Poly | int) -> Poly:
    """`a / b` rounded down."""
    if min(a.interval[0], Poly.of(b).interval[0]) >= 0:
        return quotient(a, b)
    return -ceiling_quotient(-a, b)


def ceiling_quotient(a: Poly, b: Poly | int) -> Poly:
    """`a / b` rounded up."""
    b = Poly.of(b)
    if b.interval[0] < 0 and b.interval[1] <= 0:
        a, b = -a, -b
    if b == 1 or a == b:
        return quotient(a, b)
    rounded = choice(gt(b, 0), a + b - 1, a + b + 1)
    same_sign = (ge(a, 0) & ge(b, 0)) | (lt(a, 0) & lt(b, 0))
    return choice(same_sign, quotient(rounded, b), quotient(a, b))


class Minimum(Compound):
    def __init__(self, a: Poly, b: Poly) -> None:
        low, high = map(min, a.interval, b.interval)
        super().__init__((a, b), (low, high))

    def define(self) -> Sequence[Formula]:
        a, b = self.arguments
        return le(self.poly, a), le(self.poly, b), ge(self.poly, a) | ge(self.poly, b)

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        return minimum(*arguments)

    def __repr__(self) -> str:
        return f"min{self.arguments}"


class Maximum(Compound):
    def __init__(self, a: Poly, b: Poly) -> None:
        low, high = map(max, a.interval, b.interval)
        super().__init__((a, b), (low, high))

    def define(self) -> Sequence[Formula]:
        a, b = self.arguments
        return ge(self.poly, a), ge(self.poly, b), le(self.poly, a) | le(self.poly, b)

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        return maximum(*arguments)

    def __repr__(self) -> str:
        return f"max{self.arguments}"


def minimum(a: Poly, b: Poly) -> Poly:
    low, high = (a - b).interval
    return a if high <= 0 else b if low >= 0 else _interned(Minimum, (a, b), lambda: Minimum(a, b))


def maximum(a: Poly, b: Poly) -> Poly:
    low, high = (a - b).interval
    return b if high <= 0 else a if low >= 0 else _interned(Maximum, (a, b), lambda: Maximum(a, b))


class Choice(Compound):
    """`condition ? a : b`."""

    def __init__(self, condition: Formula, a: Poly, b: Poly) -> None:
        interval = min(a.interval[0], b.interval[0]), max(a.interval[1], b.interval[1])
        super().__init__((a, b, *condition.polys()), interval)
        self.condition = condition

    def define(self) -> Sequence[Formula]:
        a, b = self.arguments[:2]
        return ((self.condition & eq(self.poly, a)) | (~self.condition & eq(self.poly, b)),)

    def compute(self, evaluate: Callable[[Poly], int]) -> int:
        return evaluate(self.arguments[not self.condition.holds(evaluate)])

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        a, b = (argument.substitute(values) for argument in self.arguments[:2])
        return choice(self.condition.substitute(values), a, b)

    def __repr__(self) -> str:
        return f"({self.condition} ? {self.arguments[0]} : {self.arguments[1]})"


def choice(condition: Formula, a: Poly, b: Poly) -> Poly:
    if condition is TRUE or a == b:
        return a
    if condition is FALSE:
        return b
    arguments = (a, b, *condition.polys())
    return _interned(condition, arguments, lambda: Choice(condition, a, b))


def chosen(index: Poly, options: Sequence[Poly]) -> Poly:
    """`options[index]`, or the last one for a bad index."""
    result = options[-1]
    for position in reversed(range(len(options) - 1)):
        result = choice(eq(index, position), options[position], result)
    return result


class Entry(Compound):
    """An entry of a list of numbers; past either end, the nearest one."""

    def __init__(self, values: tuple[int, ...], index: Poly) -> None:
        first, last = (int(min(max(end, 0), len(values) - 1)) for end in index.interval)
        super().__init__((index,), (min(values[first : last + 1]), max(values[first : last + 1])))
        self.values = values

    def define(self) -> Sequence[Formula]:
        (index,), last = self.arguments, len(self.values) - 1
        cases = (
            (le if position == 0 else ge if position == last else eq)(index, position)
            & eq(self.poly, value)
            for position, value in enumerate(self.values)
        )
        return (any_of(cases),)

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        return entry(self.values, arguments[0])

    def __repr__(self) -> str:
        return f"{list(self.values)}[{self.arguments[0]}]"


def entry(values: Sequence[int], index: Poly) -> Poly:
    if index.constant is not None or len(values) == 1:
        return Poly.of(values[min(max(index.offset, 0), len(values) - 1)])
    return _interned((Entry, *values), (index,), lambda: Entry(tuple(values), index))


class Computed(Compound):
    """A function that the prover only knows the range of, but that a witness can evaluate."""

    def __init__(self, function: Function, arguments: tuple[Poly, ...], interval: Interval) -> None:
        super().__init__(arguments, interval)
        self.function = function

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        return self.function(arguments, self.interval)

    def __repr__(self) -> str:
        return f"{self.function.name}({', '.join(map(repr, self.arguments))})"


class Function:
    def __init__(self, name: str, evaluate: Callable[..., int]) -> None:
        self.name = name
        self.evaluate = evaluate

    def __call__(self, arguments: Sequence[Poly], interval: Interval) -> Poly:
        constants = [argument.constant for argument in arguments]
        if None not in constants:
            return Poly.of(self.evaluate(*constants))
        return _interned(self, arguments, lambda: Computed(self, tuple(arguments), interval))


class Lookup(Compound):
    """An element of a table that never changes: equal indices give equal values."""

    def __init__(self, table: Symbol, indices: Sequence[Poly]) -> None:
        super().__init__((table.poly, *indices), table.interval)
        self.table = table

    def rebuild(self, arguments: Sequence[Poly]) -> Poly:
        table = arguments[0].atom
        assert isinstance(table, Symbol)
        return lookup(table, arguments[1:])

    def __repr__(self) -> str:
        return f"{self.table}.at({', '.join(map(repr, self.arguments[1:]))})"


def lookup(table: Symbol, indices: Sequence[Poly]) -> Poly:
    return _interned(Lookup, (table.poly, *indices), lambda: Lookup(table, indices))
