"""The value of an `#if` condition, as far as the macros at hand decide it."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from choreo_dialect.diagnostics import Location, Note

from .macros import Expander, Macros
from .source import DEEPEST_NESTING, LimitError, ReadError, too_deep
from .tokens import END, NOWHERE, WORD_KINDS, Token, check_number, string_value, tokenize

_COMPILER_QUERIES = (
    *("__has_include", "__has_include_next", "__has_attribute", "__has_cpp_attribute"),
    "__has_builtin",
)
_TIERS = (
    *(("||",), ("&&",), ("|",), ("^",), ("&",), ("==", "!="), ("<", ">", "<=", ">=")),
    *(("<<", ">>"), ("+", "-"), ("*", "/", "%")),
)
_PRECEDENCE = {symbol: tier for tier, symbols in enumerate(_TIERS) for symbol in symbols}
_ALTERNATIVE_SPELLINGS = {
    **{"and": "&&", "or": "||", "not": "!", "not_eq": "!="},
    **{"bitand": "&", "bitor": "|", "xor": "^", "compl": "~"},
}
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{">": operator.gt, "<=": operator.le, ">=": operator.ge},
}


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": _quotient},
    **{"&": int.__and__, "|": int.__or__, "^": int.__xor__},
    "%": lambda left, right: left - right * _quotient(left, right),
}


class _Integer(NamedTuple):
    value: int
    unsigned: bool = False


# A Note is a value that only the C++ compiler knows. An error counts only if its value is needed.
_Value = _Integer | Note | ReadError


def _wrapped(value: int, unsigned: bool) -> _Integer:
    low = 0 if unsigned else -(1 << 63)
    return _Integer((value - low) % (1 << 64) + low, unsigned)


def is_defined(name: str, macros: Macros) -> bool | Note:
    if macro := macros.consult(name):
        return macro.doubt or True
    return name in _COMPILER_QUERIES


def evaluate(text: str, at: Location, macros: Macros) -> bool | Note:
    """The condition's truth, or a note on what only the C++ compiler can tell."""
    value = _Condition(text, at, macros).whole()
    if isinstance(value, ReadError):
        raise value
    return value.value != 0 if isinstance(value, _Integer) else value


def integer_value(text: str) -> int | None:
    """Of an expression without names; None if it has some, or is no integer."""
    try:
        words = {token.text for token in tokenize(text) if token.kind in WORD_KINDS}
        value = None if words - {"true", "false"} else _Condition(text, NOWHERE, Macros()).whole()
    except (ReadError, LimitError):
        return None
    return value.value if isinstance(value, _Integer) else None


def _raise(error: ReadError) -> None:
    raise error


class _Condition:
    def __init__(self, text: str, at: Location, macros: Macros) -> None:
        tokens = tokenize(text, at)
        self._at = at
        self._macros = macros
        self._expander = Expander(
            macros, lambda: next(tokens, Token(END, "", at)), _raise, condition=True
        )
        self._token = Token(END, "", at)
        self._depth = 0
        self._advance()

    def whole(self) -> _Value:
        value = self._conditional()
        self._expect(END)
        return value

    def _advance(self) -> Token:
        token, self._token = self._token, self._expander.next()
        if symbol := _ALTERNATIVE_SPELLINGS.get(self._token.text):
            self._token = Token(symbol, symbol, self._at)
        return token

    def _expect(self, kind: str) -> None:
        if self._token.kind != kind:
            raise self._unexpected(self._token)
        self._advance()

    def _unexpected(self, token: Token) -> ReadError:
        if token.kind == END:
            return ReadError(self._at, "the condition is incomplete")
        return ReadError(self._at, f"unexpected '{token.text[:40]}' in the condition")

    def _conditional(self) -> _Value:
        if self._depth > DEEPEST_NESTING:
            raise too_deep(self._at, "brackets")
        self._depth += 1
        arms: list[tuple[_Value, _Value]] = []
        value = self._binary()
        while self._token.kind == "?":
            self._advance()
            arms.append((value, self._conditional()))
            self._expect(":")
            value = self._binary()
        for condition, then in reversed(arms):
            if not isinstance(condition, _Integer):
                value = condition
                continue
            unsigned = any(isinstance(arm, _Integer) and arm.unsigned for arm in (then, value))
            value = then if condition.value else value
            if isinstance(value, _Integer):
                value = _wrapped(value.value, unsigned)
        self._depth -= 1
        return value

    def _binary(self) -> _Value:
        waiting: list[tuple[_Value, str]] = []
        while True:
            value = self._unary()
            tier = _PRECEDENCE.get(self._token.kind, -1)
            while waiting and _PRECEDENCE[waiting[-1][1]] >= tier:
                value = self._combine(*waiting.pop(), value)
            if tier < 0:
                return value
            waiting.append((value, self._advance().kind))

    def _combine(self, left: _Value, symbol: str, right: _Value) -> _Value:
        if isinstance(left, ReadError):
            return left
        if symbol in ("&&", "||"):
            deciding = symbol == "||"
            if any(isinstance(v, _Integer) and bool(v.value) == deciding for v in (left, right)):
                return _Integer(int(deciding))
        if not isinstance(left, _Integer):
            return left
        if not isinstance(right, _Integer):
            return right
        if symbol in ("&&", "||"):
            return _Integer(int(symbol == "&&"))
        if symbol in ("<<", ">>"):
            count = min(abs(right.value), 64)
            leftwards = (symbol == "<<") == (right.value >= 0)
            shifted = left.value << count if leftwards else left.value >> count
            return _wrapped(shifted, left.unsigned)
        unsigned = left.unsigned or right.unsigned
        a, b = _wrapped(left.value, unsigned).value, _wrapped(right.value, unsigned).value
        if symbol in _COMPARISONS:
            return _Integer(int(_COMPARISONS[symbol](a, b)))
        if symbol in "/%" and b == 0:
            return ReadError(self._at, "the condition divides by zero")
        return _wrapped(_ARITHMETIC[symbol](a, b), unsigned)

    def _unary(self) -> _Value:
        symbols: list[str] = []
        while self._token.kind in ("+", "-", "!", "~"):
            symbols.append(self._advance().kind)
        value = self._primary()
        for symbol in reversed(symbols):
            if not isinstance(value, _Integer):
                break
            if symbol == "!":
                value = _Integer(int(not value.value))
            elif symbol != "+":
                value = _wrapped(-value.value if symbol == "-" else ~value.value, value.unsigned)
        return value

    def _primary(self) -> _Value:
        token = self._advance()
        if token.kind == "(":
            value = self._conditional()
            self._expect(")")
            return value
        if token.kind == "NUMBER":
            return _number(token)
        if token.kind not in WORD_KINDS:
            raise self._unexpected(token)
        if token.text == "defined":
            return self._defined()
        macro = self._macros.consult(token.text)
        doubt = macro.doubt if macro else None
        if self._token.kind == "(":
            self._skip_arguments()
            return doubt or Note(self._at, f"only the C++ compiler can evaluate '{token.text}(..)'")
        return doubt or _Integer(int(token.text == "true"))

    def _defined(self) -> _Value:
        parenthesised = self._token.kind == "("
        if parenthesised:
            self._advance()
        name = self._advance()
        if name.kind not in WORD_KINDS:
            raise ReadError(self._at, "'defined' needs the name of a macro")
        if parenthesised:
            self._expect(")")
        answer = is_defined(name.text, self._macros)
        return answer if isinstance(answer, Note) else _Integer(int(answer))

    def _skip_arguments(self) -> None:
        depth = 0
        while (token := self._advance()).kind != END:
            depth += (token.kind == "(") - (token.kind == ")")
            if not depth:
                return
        raise self._unexpected(token)


def _number(token: Token) -> _Integer:
    check_number(token)
    if token.text.startswith("'"):
        return _Integer(int.from_bytes(string_value(token), signed=True))
    text = token.text.lower().replace("'", "")
    digits = text.rstrip("ul")
    try:
        value = int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
    except ValueError:
        raise ReadError(token.at, f"a condition takes integers, not '{token.text}'") from None
    return _wrapped(value, "u" in text or value >= 1 << 63)
