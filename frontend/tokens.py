"""The tokens of Choreo text and of preprocessor directives."""

import re
from collections.abc import Iterator
from itertools import islice

from choreo_dialect.diagnostics import Location
from choreo_dialect.scalar_table import ROWS

from .source import ReadError, encode

UNRESERVED_TYPES = frozenset(("f8", "f8_e4m3", "f8_e5m2", "tf32"))
TYPE_NAMES = (
    frozenset(("void", "auto", *ROWS, *(alias for row in ROWS.values() for alias in row.aliases)))
    - UNRESERVED_TYPES
)
VIEW_MEMBERS = (
    *("chunk", "subspan", "step", "modspan", "at", "chunkat", "view", "from", "span_as", "sqz"),
    *("span", "data"),
)
_KEYWORDS = (
    *("after", "break", "by", "call", "continue", "dma", "else", "foreach", "if", "in"),
    *("inthreads", "ituple", "mdspan", "mutable", "parallel", "return", "sync", "where"),
    *("while", "with", "yield", "__to", "__to_sat", "__cpp__", "__asm__"),
)
_WORD_KINDS = {
    **{word: word for word in _KEYWORDS},
    **dict.fromkeys(TYPE_NAMES, "TYPE"),
    **dict.fromkeys(("global", "shared", "local"), "STORAGE"),
    **dict.fromkeys(("true", "false", "inf", "nullptr", "_"), "CONSTANT"),
    **dict.fromkeys(("wait", "swap", "rotate"), "FUTURE_COMMAND"),
    **dict.fromkeys(("print", "println", "assert"), "COMMAND"),
    **dict.fromkeys(("cdiv", "select"), "BUILTIN"),
}
RESERVED_WORDS = frozenset(_WORD_KINDS)
WORD_KINDS = frozenset((*_WORD_KINDS.values(), "NAME"))
END = "$END"
NOWHERE = Location("", 0, 0)

SPLICE = r"\\[ \t]*+\r?\n"
BLOCK_COMMENT = r"/\*(?:[^*]++|\*(?!/))*+\*/"
STRING = r'"(?:[^"\\\n]++|\\\r?[\s\S])*+"'
CHARACTER = r"'(?:[^'\\\n]++|\\\r?[\s\S])*+'"
UNCLOSED = r"""/\*[\s\S]*+|["'](?:[^\\\n]++|\\\r?[\s\S]?)*+"""
RAW_STRING = r'"(?P<tag>[^\s()\\"]{0,16})\([\s\S]*?(?:\)(?P=tag)"|\Z)'

# A GBK character may end in the byte of a backslash, which then continues no comment.
_TOKEN = re.compile(
    rf"""(?:[ \t\r\n\f\v]++|{SPLICE}|{BLOCK_COMMENT}
        |//(?:[^\\\n]++|(?<![\udc80-\udcff]){SPLICE}|\\)*+)*+
    (?:(?P<STRING>(?:u8)?(?:{STRING}|R{RAW_STRING}))
      |(?P<word>[^\W\d]\w*+)
      |(?P<NUMBER>0[xX](?:[pP][+-]|'?\w|\.)*+|\.?[0-9](?:[eE][+-]|'?\w|\.)*+|{CHARACTER})
      |(?P<UNCLOSED>{UNCLOSED})
      |(?P<symbol><->|<<=?|>>=?|\.\.\.|=>|->|::|\?\?|\#[\#+-]|\+\+|--|&&|\|\|
        |[-+*/%&|^<>=!]=?|[][(){{}},;:.?~\#])
      |(?P<STRAY>[\s\S])
      |(?P<end>))""",
    re.VERBOSE,
)


class Token:
    """`kind` is a terminal of the grammar: the text of a symbol or keyword, else a class name."""

    __slots__ = ("at", "kind", "painted", "spaced", "text", "use_end")

    def __init__(self, kind: str, text: str, at: Location, spaced: bool = True) -> None:
        self.kind = kind
        self.text = text
        self.at = at
        self.spaced = spaced
        # A macro's name, met while that macro was being replaced, is never expanded again.
        self.painted = False
        self.use_end: Location | None = None

    @property
    def end(self) -> Location:
        """The place just after the token, or after the use of the macro that gave it."""
        return self.use_end or self.at._replace(column=self.at.column + len(self.text))

    def copy(self) -> "Token":
        token = Token(self.kind, self.text, self.at, self.spaced)
        token.painted = self.painted
        return token


def scan(text: str, position: int) -> tuple[str, int, int]:
    """The kind, start and end of the first token at or after `position`."""
    match = _TOKEN.match(text, position)
    assert match and match.lastgroup
    kind = match.lastgroup
    start, end = match.span(kind)
    if kind == "word":
        word = text[start:end]
        kind = _WORD_KINDS.get(word) or ("BUILTIN" if word.startswith("__") else "NAME")
    elif kind == "symbol":
        kind = text[start:end]
    elif kind == "end":
        kind = END
    return kind, start, end


def tokenize(text: str, at: Location = NOWHERE) -> Iterator[Token]:
    """The tokens of `text`, each located at `at`."""
    position = 0
    while True:
        kind, start, end = scan(text, position)
        if kind == END:
            return
        yield Token(kind, text[start:end], at, start > position)
        position = end


def has_more_tokens(text: str, count: int) -> bool:
    """Whether `text` has more than `count` tokens. Several times faster than tokenizing."""
    return len(text) > count and any(islice(_TOKEN.finditer(text), count + 1, None))


def spell(tokens: list[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).lstrip(" ")


_DIGITS = r"[0-9]++(?:'[0-9]++)*+"
_HEX_DIGITS = r"[0-9a-f]++(?:'[0-9a-f]++)*+"
_NUMBER = re.compile(
    rf"""(?:0x{_HEX_DIGITS}|0b[01](?:'?[01])*+|0(?:'?[0-7])*+|(?!0){_DIGITS})(?:u?l{{0,2}}|ll?u)
    |(?:(?:{_DIGITS}\.(?:{_DIGITS})?|\.{_DIGITS}|{_DIGITS}(?=e))(?:e[+-]?{_DIGITS})?
      |0x(?:{_HEX_DIGITS}\.?|(?:{_HEX_DIGITS})?\.{_HEX_DIGITS})p[+-]?{_DIGITS})[fl]?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_LONGEST_NUMBER = 2000
_ESCAPE = r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+)|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(\r?[\s\S]))"
_SIMPLE_ESCAPES = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True)) | {"\n": "", "\r\n": ""}


def check_number(token: Token) -> None:
    if token.text.startswith("'"):
        if len(string_value(token)) != 1:
            raise ReadError(token.at, "a character literal holds one byte; strings take '\"'")
    elif len(token.text) > _LONGEST_NUMBER:
        raise ReadError(token.at, f"a number has at most {_LONGEST_NUMBER} digits", code="limit")
    elif not _NUMBER.fullmatch(token.text):
        message = f"'{token.text}' is not a valid number"
        if token.text[-1] in "fF" and token.text[:-1].isdigit():
            message += f"; write '{token.text[:-1]}.0f'"
        elif token.text.isdigit():
            message += ": a leading 0 makes it octal"
        raise ReadError(token.at, message)


def string_value(token: Token) -> bytes:
    """The bytes that a string or character literal stands for."""
    text = token.text.removeprefix("u8")
    if text.startswith("R"):
        opening = text.index("(") + 1
        closing = f'){text[2 : opening - 1]}"'
        if not text.endswith(closing):
            raise ReadError(token.at, f"this raw string is never closed by '{closing}'")
        return encode(text[opening : -len(closing)].replace("\r\n", "\n"))

    def unescape(match: re.Match[str]) -> str:
        octal, hexadecimal, short, long, other = match.groups()
        if other:
            if other not in "xuU":
                return _SIMPLE_ESCAPES.get(other, other)
        elif octal or hexadecimal:
            byte = int(octal, 8) if octal else int(hexadecimal, 16)
            if byte < 256:
                return bytes([byte]).decode(errors="surrogateescape")
        elif (code := int(short or long, 16)) < 0x110000 and not 0xD800 <= code < 0xE000:
            return chr(code)
        raise ReadError(token.at, f"'{match[0][:12]}' is not a valid escape sequence")

    return encode(re.sub(_ESCAPE, unescape, text[1:-1]) if "\\" in text else text[1:-1])
