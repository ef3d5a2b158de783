"""Says what is wrong where the parser stopped, in the terms of the user's program."""

import unicodedata
from collections.abc import Callable

from choreo_dialect.diagnostics import Note

from .habits import choreo_word
from .source import ReadError
from .token_buffer import STATEMENT_WORDS, TokenBuffer
from .tokens import END, RESERVED_WORDS, TYPE_NAMES, WORD_KINDS, Token

_Accepts = Callable[[str], bool]

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_STARTS_STATEMENT = STATEMENT_WORDS | {
    *("NAME", "TYPE", "STORAGE", "BUILTIN", "call", "dma", "mdspan", "{", "}", "++", "--"),
    *("__cpp__", "__asm__"),
}
_AFTER_NAME = (";", "=", "+=", ",", ")", "]", ":", ".", "in", "by", "{", "(")
# What shows that a keyword is meant as one, though it is out of place.
_AFTER_KEYWORD = {
    **dict.fromkeys(("else", "in", "by"), ("{", "(")),
    **dict.fromkeys(("dma", "sync", "parallel", "foreach", "with"), (".",)),
}
_LOOK_ALIKES = {
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u2013\u2014\u2212", "-"),
    **{"\u3002": ".", "\u3001": ",", "\u3010": "[", "\u3011": "]", "\u00d7": "*", "\u21d2": "=>"},
}
_NO_QUALIFIER = "Choreo has no '{}'; 'int a = e;' is fixed and 'mutable int a = e;' is assignable"
_CPP_TYPE = "'{}' is not a Choreo type; use 'int', 'bool' or an element type such as 's64' or 'f32'"
_CPP_HABITS = {
    "for": "Choreo has no 'for' loop; write 'foreach i in [n]' or 'while (condition)'",
    "do": "Choreo has no 'do' loop; write 'while (condition)'",
    "switch": "Choreo has no 'switch'; write 'if' and 'else if'",
    "goto": "Choreo has no 'goto'",
    **{word: _NO_QUALIFIER.format(word) for word in ("const", "constexpr", "static")},
    **{word: _CPP_TYPE.format(word) for word in ("unsigned", "long", "short", "char", "size_t")},
}
_TYPE_HABITS = {
    "sizeof": "the size of a type is written '|{}|'",
    "static_cast": "a conversion is written '__to<{}>(..)'",
}
_PUNCTUATION = (
    *(("=>", "'=>'"), ("in", "'in'"), ("by", "'by'"), ("<->", "'<->'"), ("_CLOSE_BAR", "'|'")),
    *(("_CLOSE_ANGLE", "'>'"), (")", "')'"), ("]", "']'"), ("}", "'}'"), (";", "';'")),
    *((":", "':'"), ("=", "'='"), ("(", "'('"), ("<", "'<'"), (".", "'.'"), ("{", "'{'")),
)


def lacks_semicolon(tokens: TokenBuffer, first: int, index: int, accepts: _Accepts) -> bool:
    """Whether a whole statement ends before `index`, and the next one starts there."""
    return (
        index > first
        and tokens[index].kind in _STARTS_STATEMENT
        and (tokens[index].kind == "}" or tokens.starts_line(index))
        and accepts(";")
        and not accepts("while")
    )


def explain(tokens: TokenBuffer, first: int, index: int, accepts: _Accepts) -> ReadError:
    """The error at `tokens[index]`, in the statement or signature that starts at `first`."""
    token = tokens[index]
    previous = tokens[index - 1] if index > first else None
    if message := _unreadable(token):
        return ReadError(token.at, message)
    if previous and lacks_semicolon(tokens, first, index, accepts):
        if accepts("_BODY"):
            return ReadError(previous.end, "expected '{' or ';' after the parameters")
        return ReadError(previous.end, "expected ';' at the end of the statement")
    if error := _reserved_word(tokens, first, index, accepts):
        return error
    if error := _known_mistake(tokens, first, index, accepts):
        return error

    found = _describe(token)
    if not previous:
        wanted = "a statement" if accepts(";") else "the result type of the function"
        return ReadError(token.at, f"expected {wanted}, found {found}")
    # What is missing at the end of a line is reported there, and not on the next line.
    continues = not tokens.starts_line(index) or token.kind not in (*_STARTS_STATEMENT, END)
    at = token.at if continues else previous.end
    if accepts("NUMBER") and not accepts(";"):
        return ReadError(at, f"expected a value after {_describe(previous)}, found {found}")
    opener = _innermost_open(tokens, first, index)
    if opener and accepts(closer := _CLOSERS[opener.kind]):
        comma = "',' or " if accepts(",") and token.kind not in (";", "{", ")", "]", "}") else ""
        note = Note(opener.at, f"this '{opener.kind}' is still open")
        return ReadError(at, f"expected {comma}'{closer}' before {found}", [note])
    if token.kind in _CLOSERS.values() and token.kind != "}" and not opener:
        return ReadError(token.at, f"this {found} closes nothing")
    return ReadError(at, f"expected {_wanted(accepts)} after {_describe(previous)}, found {found}")


def _describe(token: Token) -> str:
    if token.kind == END:
        return "the end of the function"
    if token.kind == "STRING":
        return "a string"
    return f"'{token.text}'" if len(token.text) <= 40 else f"'{token.text[:40]}...'"


def _wanted(accepts: _Accepts) -> str:
    if accepts("_BODY") and accepts("in"):
        return "'in' or a body"
    if accepts("_BODY"):
        return "a body" if accepts("while") else "'{' or ';'"
    if accepts("TYPE") and not accepts("NAME"):
        return "a type"
    if accepts("NAME") and not accepts(";"):
        return "a name"
    if accepts("+=") and accepts("="):
        return "'=' or another assignment"
    if accepts("?") and accepts(":") and not accepts(";") and not accepts("=>"):
        return "':'"
    return next((spelling for kind, spelling in _PUNCTUATION if accepts(kind)), "something else")


def _innermost_open(tokens: TokenBuffer, first: int, index: int) -> Token | None:
    openers: list[Token] = []
    for token in tokens.read[first:index]:
        if token.kind in _CLOSERS:
            openers.append(token)
        elif token.kind in _CLOSERS.values() and openers:
            openers.pop()
    return openers[-1] if openers else None


def _unreadable(token: Token) -> str | None:
    if token.kind == "UNCLOSED":
        if token.text.startswith("/*"):
            return "this comment is never closed by '*/'"
        return f"the closing {token.text[0]} of this literal is missing"
    if token.kind != "STRAY":
        return None
    character = token.text
    if "\udc80" <= character <= "\udcff":
        byte = ord(character) - 0xDC00
        return f"the byte 0x{byte:02X} is not UTF-8; it may stand only in a comment or a string"
    if character.isascii() and character.isprintable():
        return f"'{character}' has no meaning in Choreo"
    name = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".rstrip()
    plain = _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if plain == " ":
        return f"this space is {name}; write an ASCII space"
    if plain.isascii() and plain.isprintable():
        is_wide = unicodedata.east_asian_width(character) in "FW"
        what = "a full-width character" if is_wide else name
        return f"'{character}' is {what}; write the ASCII '{plain}'"
    return f"the character {name} has no meaning in Choreo"


def _reserved_word(
    tokens: TokenBuffer, first: int, index: int, accepts: _Accepts
) -> ReadError | None:
    token = tokens[index]
    previous = tokens[index - 1] if index > first else token
    if index == first + 1 and previous.kind != "NAME" and token.kind in ("=", "+=", ":", "."):
        token, follower = previous, token.kind
    elif accepts("NAME") and (index == first or not tokens.starts_line(index)):
        follower = tokens[index + 1].kind
    else:
        return None
    if token.kind not in WORD_KINDS or token.kind == "NAME" or follower not in _AFTER_NAME:
        return None
    if follower in _AFTER_KEYWORD.get(token.kind, ()):
        return None
    if token.text.startswith("__"):
        return ReadError(token.at, f"'{token.text}' cannot be a name: a leading '__' is reserved")
    return ReadError(token.at, f"'{token.text}' is a reserved word, and cannot be a name")


def _known_mistake(
    tokens: TokenBuffer, first: int, index: int, accepts: _Accepts
) -> ReadError | None:
    head, token = tokens[first], tokens[index]
    previous = tokens[index - 1] if index > first else token
    is_habit = index <= first + 1 or (
        head.text in ("for", "switch") and tokens[first + 1].kind == "("
    )
    if head.text in _CPP_HABITS and is_habit:
        return ReadError(head.at, _CPP_HABITS[head.text])
    if token.text in _CPP_HABITS and accepts("TYPE"):
        return ReadError(token.at, _CPP_HABITS[token.text])
    if (type := choreo_word(head.text)) in TYPE_NAMES and token.kind == "NAME":
        return ReadError(head.at, f"'{head.text}' is not a type; in Choreo, write '{type}'")
    if index == first + 1 and head.kind == "NAME" and token.kind in ("NAME", "{"):
        return ReadError(head.at, f"'{head.text}' is not a type or a keyword{_nearest(head.text)}")
    if token.kind == "NAME" and accepts("TYPE") and not accepts("NAME"):
        return ReadError(token.at, f"expected a type, found '{token.text}'{_nearest(token.text)}")
    message = None
    if accepts("=>") and token.kind in ("->", "=", ">=", ",", "<=", "<->"):
        message = f"a DMA is written 'source => destination'; replace '{token.text}' by '=>'"
    elif accepts("<->"):
        message = "'where' ties two variables with '<->', as in 'where j <-> n'"
    elif token.kind == "else":
        message = "this 'else' has no 'if' before it"
    elif token.kind == "in" and accepts("by"):
        message = "a parallel region is written 'parallel p by n', with 'by'"
    elif token.kind == "by" and accepts("in"):
        message = f"a bound is given with 'in', as in '{head.text} i in [n]'"
    elif token.kind == "(" and previous is head and head.kind in ("foreach", "parallel", "with"):
        form = "p by n" if head.kind == "parallel" else "i in [n]"
        message = f"'{head.text}' takes no parentheses; write '{head.text} {form}'"
    elif token.kind == "=" and head.kind == "mdspan":
        message = "a shape is defined with ':', as in 'mdspan s : [6, 8];'"
    elif token.kind == ":" and head.kind == "ituple":
        message = "a tuple is defined with '=', as in 'ituple t = {3, 2};'"
    elif token.kind == "=" and accepts(")") and head.kind in ("if", "while"):
        message = "an assignment is not a value; compare with '=='"
    elif token.kind == "=" and accepts(";"):
        message = "an assignment is not a value here; make it a statement of its own"
    elif token.kind == "*" and previous.kind == "TYPE":
        message = f"Choreo has no pointers; a buffer is declared as '{previous.text} [n] name'"
    elif token.kind == "[" and previous.kind == "NAME" and accepts(")") and not accepts("?"):
        message = "the shape comes before the name, as in 'f32 [n] name'"
    elif token.kind == "::" and previous.kind == "NAME":
        message = "a C++ name can only follow 'call', as in 'call ns::f(x);'"
        if word := choreo_word(tokens[index + 1].text):
            message = f"in Choreo, write '{word}'; {message}"
    elif token.text in ("dma", "tma", "mma") and (head.text, index) == ("auto", first + 3):
        message = f"drop the 'auto': begin with '{tokens[first + 1].text} = {token.text}'"
    elif token.kind == "dma" and index > first:
        message = "a DMA is a statement of its own: '[f =] dma.copy source => destination;'"
    elif token.text in ("tma", "mma") and index > first and tokens[index + 1].kind == ".":
        message = f"'{token.text}' begins a statement, or follows 'name =' at the start of one"
    elif previous.kind == "TYPE" and index > first + 2 and tokens[index - 3].text in _TYPE_HABITS:
        message = _TYPE_HABITS[tokens[index - 3].text].format(previous.text)
    return ReadError(token.at, message) if message else None


def _nearest(word: str) -> str:
    from difflib import get_close_matches

    if (type := choreo_word(word)) in TYPE_NAMES:
        return f"; in Choreo, write '{type}'"
    matches = get_close_matches(word[:40], sorted(RESERVED_WORDS), 1, 0.75)
    return f"; did you mean '{matches[0]}'?" if matches else ""
