"""Macro definitions, and their expansion by C++'s rules."""

import re
from collections.abc import Callable, Container, Generator
from contextlib import contextmanager
from functools import cached_property

from choreo_dialect.diagnostics import Location, Note

from .source import DEEPEST_NESTING, LimitError, ReadError, too_deep
from .tokens import (
    END,
    NOWHERE,
    RESERVED_WORDS,
    WORD_KINDS,
    Token,
    has_more_tokens,
    spell,
    tokenize,
)

LARGEST_EXPANSION = 1_000_000
# Each macro use restores this much of the token budget, so work stays linear in the file's size.
_ALLOWANCE_PER_USE = 2_000
PLACES = ("__LINE__", "__FILE__")
DEFINITION = re.compile(r"([^\W\d]\w*+)(\([^()]*\)?)?")
_LEAVE = "$LEAVE"
_END = Token(END, "", NOWHERE)
_NOTHING = Token("$NOTHING", "", NOWHERE)


class Macro:
    """`parameters` is None for an object-like macro; a variadic one's last takes the rest.

    `doubt` is set if the definition, or an `#undef`, is under a condition that cannot be decided.
    """

    def __init__(
        self,
        name: str,
        text: str,
        parameters: list[str] | None = None,
        variadic: bool = False,
        doubt: Note | None = None,
    ) -> None:
        self.name = name
        self.parameters = parameters
        self.variadic = variadic
        self.doubt = doubt
        self._text = text

    @cached_property
    def body(self) -> list[Token]:
        return list(tokenize(self._text))

    @cached_property
    def is_too_long(self) -> bool:
        return has_more_tokens(self._text, LARGEST_EXPANSION)

    @cached_property
    def is_verbatim(self) -> bool:
        return not self.parameters and all(token.kind != "##" for token in self.body)

    @property
    def is_choreo_only(self) -> bool:
        """Whether it has Choreo's `#` where C++ insists on a parameter to stringify."""
        if self.parameters is None or "#" not in self._text or self.is_too_long:
            return False
        operands = (*self.parameters, "__VA_OPT__")
        return any(
            token.kind in ("#+", "#-") or (token.kind == "#" and following.text not in operands)
            for token, following in zip(self.body, [*self.body[1:], _END], strict=False)
        )

    @property
    def is_like_a_name(self) -> bool:
        """Whether text that parses with it expanded also parses without."""
        if self.parameters is not None or not self.body:
            return False
        return self.body[0].kind in ("NUMBER", "(", "-", "+", "~") or self.body[0].text == self.name

    @cached_property
    def leave(self) -> Token:
        """Marks where the replacement ends, and the macro may be expanded again."""
        return Token(_LEAVE, self.name, NOWHERE)


def parse_definition(text: str, at: Location, doubt: Note | None = None) -> Macro:
    """`text` is what follows `#define`."""
    head = DEFINITION.match(text)
    if not head or head[1] == "defined":
        raise ReadError(at, "'#define' needs the name of a macro")
    parameters, variadic = _parameters(head[2], at) if head[2] else (None, False)
    return Macro(head[1], text[head.end() :], parameters, variadic, doubt)


def _parameters(text: str, at: Location) -> tuple[list[str], bool]:
    """The names in `(a, b, ...)`, and whether the last takes all remaining arguments."""
    names = [name.strip() for name in text[1:-1].split(",")] if text[1:-1].strip() else []
    variadic = bool(names) and names[-1].endswith("...")
    if variadic:
        names[-1] = names[-1].removesuffix("...").strip() or "__VA_ARGS__"
    if text[-1] != ")" or len(set(names)) < len(names) or not all(map(str.isidentifier, names)):
        raise ReadError(at, "the parameters of a macro are distinct names, such as '(a, b)'")
    return names, variadic


class Macros:
    """The macros in force, and the remaining token budget for expansion."""

    def __init__(self) -> None:
        self.table = {name: Macro(name, "") for name in PLACES}
        self.table["__cplusplus"] = Macro("__cplusplus", "201703L")
        varies = Note(NOWHERE, "'__CUDA_ARCH__' differs between host code and device code")
        self.table["__CUDA_ARCH__"] = Macro("__CUDA_ARCH__", "", doubt=varies)
        self.ever_defined: set[str] = set()
        self.claimed = {"__cplusplus"}
        """The names that the file or a `-D` defines, in this build or in another."""
        self.foreign: set[str] = set()
        """The macros that only the compiler or a header defines."""
        self.withheld: Container[str] | None = None
        """The foreign macros that this function's own text must not expand; None for all."""
        self.passed_over: dict[str, Macro] = {}
        self.consulted: set[str] = set()
        """The names that have been looked up, other than the function's own macros."""
        self.consulted_own = False
        self.allowance = LARGEST_EXPANSION
        self._hidden: dict[str, Macro | None] | None = None

    def define(self, macro: Macro) -> None:
        self.undefine(macro.name)
        self.table[macro.name] = macro
        self.ever_defined.add(macro.name)
        if self._hidden is None:
            self.claim(macro.name)

    def claim(self, name: str) -> None:
        self.claimed.add(name)
        self.foreign.discard(name)

    def consult(self, name: str) -> Macro | None:
        if self._is_own(name):
            self.consulted_own = True
        else:
            self.consulted.add(name)
        return self.table.get(name)

    def is_foreign(self, name: str) -> bool:
        return name in self.foreign and not self._is_own(name)

    def _is_own(self, name: str) -> bool:
        return self._hidden is not None and name in self._hidden

    @contextmanager
    def watching(self) -> Generator[set[str]]:
        """Yield the set of the names looked up inside the block. No macro is withheld there."""
        outer = self.consulted, self.withheld
        self.consulted, self.withheld, self.consulted_own = set(), (), False
        try:
            yield self.consulted
        finally:
            self.consulted, self.withheld = outer

    def undefine(self, name: str) -> None:
        old = self.table.pop(name, None)
        if self._hidden is not None:
            self._hidden.setdefault(name, old)

    def spelled_out(self, text: str) -> str:
        """C++ text, expanded. What cannot be expanded comes back empty."""
        errors: list[ReadError] = []
        with self.watching():
            expanded = Expander(self, lambda: _END, errors.append).expand_all(list(tokenize(text)))
        return "" if errors else spell(expanded)

    def enter_function(self, withheld: Container[str] | None) -> None:
        self._hidden, self.withheld, self.passed_over, self.consulted = {}, withheld, {}, set()

    def leave_function(self, *, restore: bool) -> None:
        hidden, self._hidden = self._hidden or {}, None
        for name, macro in hidden.items() if restore else ():
            if macro:
                self.table[name] = macro
            else:
                self.table.pop(name, None)


class Expander:
    """Expands the tokens that `pull` gives. It pulls no further than it must.

    In a condition, the operand of `defined` and macros in doubt are left as they are.
    """

    def __init__(
        self,
        macros: Macros,
        pull: Callable[[], Token],
        report: Callable[[ReadError], None],
        *,
        condition: bool = False,
    ) -> None:
        self._macros = macros
        self._pull = pull
        self._report = report
        self._condition = condition
        self._ready: list[Token] = []
        self._unread: Token | None = None
        self._active: set[str] = set()
        self._use = self._last_pulled = _END
        self._depth = 0
        self._asks_defined = False

    def next(self) -> Token:
        while not self._ready:
            token = self._pull_source()
            if token.text not in self._macros.table and not self._condition:
                return token
            self._expand_use(token)
        return self._ready.pop()

    def expand_all(self, tokens: list[Token]) -> list[Token]:
        """The expansion of tokens that do not come from `pull`."""
        pending = iter(tokens)
        expander = Expander(self._macros, lambda: next(pending, _END), self._report)
        return list(iter(expander.next, _END))

    def _pull_source(self) -> Token:
        token, self._unread = self._unread or self._pull(), None
        self._last_pulled = token
        return token

    def _expand_use(self, use: Token) -> None:
        macros = self._macros
        macros.allowance = min(macros.allowance + _ALLOWANCE_PER_USE, LARGEST_EXPANSION)
        self._use = use
        self._active.clear()
        self._depth = 0
        try:
            tokens = self._rescan([use], may_pull=True)
        except ReadError as error:
            self._report(error)
            tokens = [Token("REPORTED", use.text, use.at)]
        end = self._last_pulled.end
        for token in reversed(tokens):
            if token.at is NOWHERE:
                token = Token(token.kind, token.text, use.at, token.spaced)
                token.use_end = end
            self._ready.append(token)

    def _rescan(self, pending: list[Token], *, may_pull: bool) -> list[Token]:
        """Expand `pending`, a stack with the next token at its end."""
        output: list[Token] = []
        table, active = self._macros.table, self._active
        while pending:
            token = pending.pop()
            if token.kind is _LEAVE:
                active.discard(token.text)
                continue
            macro = table.get(token.text)
            if (self._condition and self._is_shielded(token)) or macro is None or token.painted:
                output.append(token)
            elif macro.name in active:
                output.append(_painted(token))
            elif (
                self._is_withheld(macro, token)
                or (replacement := self._replace(macro, token, pending, may_pull)) is None
            ):
                output.append(token)
            else:
                self._spend(len(replacement))
                active.add(macro.name)
                pending.append(macro.leave)
                pending += reversed(replacement)
                if replacement and replacement[0].spaced != token.spaced:
                    pending[-1] = pending[-1].copy()
                    pending[-1].spaced = token.spaced
        return output

    def _is_withheld(self, macro: Macro, token: Token) -> bool:
        macros = self._macros
        if self._condition or not macros.is_foreign(macro.name):
            return False
        if token.at is NOWHERE and any(map(macros.is_foreign, self._active)):
            return False  # A header's macro means what it means in C++.
        if token.kind not in ("NAME", "BUILTIN") or token.text in RESERVED_WORDS:
            return True
        if macros.withheld is None or macro.name in macros.withheld:
            macros.passed_over[macro.name] = macro
            return True
        return False

    def _is_shielded(self, token: Token) -> bool:
        shielded = self._asks_defined
        self._asks_defined = token.text == "defined" or (shielded and token.kind == "(")
        return shielded

    def _spend(self, tokens: int) -> None:
        self._macros.allowance -= tokens
        if self._macros.allowance < 0:
            message = f"expanding '{self._use.text}' takes more than {LARGEST_EXPANSION:,} tokens"
            raise LimitError(self._use.at, message)

    def _replace(
        self, macro: Macro, name: Token, pending: list[Token], may_pull: bool
    ) -> list[Token] | None:
        """The replacement tokens, or None if this mention of `macro` is not expanded."""
        self._macros.consult(macro.name)
        if macro.doubt:
            if self._condition:
                return None
            message = f"the macro '{macro.name}' depends on a condition that has no one answer"
            notes = [located(macro.doubt, self._use.at)]
            raise ReadError(self._use.at, message, notes, "unsupported")
        if macro.is_too_long:
            self._spend(LARGEST_EXPANSION + 1)
        if macro.parameters is None:
            if macro.name in PLACES:
                return [_place(macro.name, self._use.at if name.at is NOWHERE else name.at)]
            return macro.body if macro.is_verbatim else self._substitute(macro, {})
        last_pulled = self._last_pulled
        following = self._take(pending, may_pull)
        if following.kind == "(":
            return self._substitute(macro, self._arguments(macro, pending, may_pull))
        if self._last_pulled is not last_pulled:
            self._unread, self._last_pulled = following, last_pulled
        elif following.kind != END:
            pending.append(following)
        return None

    def _take(self, pending: list[Token], may_pull: bool) -> Token:
        while pending:
            token = pending.pop()
            if token.kind is not _LEAVE:
                return _painted(token) if token.text in self._active else token
            self._active.discard(token.text)
        if not may_pull:
            return _END
        self._spend(1)
        return self._pull_source()

    def _arguments(
        self, macro: Macro, pending: list[Token], may_pull: bool
    ) -> dict[str, list[Token]]:
        parameters = macro.parameters or []
        arguments: list[list[Token]] = [[]]
        depth = 0
        while (token := self._take(pending, may_pull)).kind != ")" or depth:
            if token.kind == END:
                raise ReadError(self._use.at, f"the arguments of '{macro.name}' lack their ')'")
            depth += (token.kind == "(") - (token.kind == ")")
            if depth >= DEEPEST_NESTING:
                raise too_deep(self._use.at, "brackets")
            takes_the_rest = macro.variadic and len(arguments) == len(parameters)
            if token.kind == "," and not depth and not takes_the_rest:
                arguments.append([])
            else:
                arguments[-1].append(token)
        if macro.variadic and len(arguments) == len(parameters) - 1:
            arguments.append([])
        elif not parameters and arguments == [[]]:
            return {}
        if len(arguments) != len(parameters):
            wanted = len(parameters) - macro.variadic
            count = f"{'at least ' * macro.variadic}{wanted} argument{'s' * (wanted != 1)}"
            message = f"the macro '{macro.name}' takes {count}, not {len(arguments)}"
            raise ReadError(self._use.at, message)
        return dict(zip(parameters, arguments, strict=True))

    def _expand_argument(self, argument: list[Token]) -> list[Token]:
        table = self._macros.table
        if not any(token.text in table for token in argument):
            return argument
        if self._depth >= DEEPEST_NESTING:
            raise too_deep(self._use.at, "macro arguments")
        self._spend(len(argument))
        self._depth += 1
        expanded = self._rescan(argument[::-1], may_pull=False)
        self._depth -= 1
        return expanded

    def _substitute(self, macro: Macro, arguments: dict[str, list[Token]]) -> list[Token]:
        rest = arguments[macro.parameters[-1]] if macro.variadic and macro.parameters else None
        body = macro.body if rest is None else _choose_optional(macro.body, bool(rest))
        expanded: dict[str, list[Token]] = {}
        output: list[Token] = []
        index = 0
        pasting = False
        while index < len(body):
            token = body[index]
            index += 1
            following = body[index] if index < len(body) else _END
            if token.kind == "##" and output and following is not _END:
                pasting = True
                continue
            if token.kind == "#" and following.text in arguments:
                piece = [self._stringify(arguments[following.text])]
                index += 1
            elif token.text not in arguments:
                piece = [token]
            elif pasting or following.kind == "##":
                piece = arguments[token.text]
            else:
                if token.text not in expanded:
                    expanded[token.text] = self._expand_argument(arguments[token.text])
                piece = expanded[token.text]
            if piece and piece[0].spaced != token.spaced:
                piece = [piece[0].copy(), *piece[1:]]
                piece[0].spaced = token.spaced
            if pasting and output[-1].kind == "," and arguments.get(token.text, ()) is rest:
                # GNU's `, ## __VA_ARGS__` drops the comma before an empty list.
                output[-1:] = [output[-1], *piece] if piece else [_NOTHING]
            elif pasting and piece:
                output[-1:] = [self._paste(output[-1], piece[0]), *piece[1:]]
            elif not pasting:
                output += piece or [_NOTHING]
            pasting = False
            if len(output) > self._macros.allowance:
                self._spend(len(output))
        self._spend(output.count(_NOTHING))
        return [token for token in output if token is not _NOTHING]

    def _stringify(self, argument: list[Token]) -> Token:
        self._spend(sum(len(token.text) for token in argument))
        return _quoted(spell(argument))

    def _paste(self, left: Token, right: Token) -> Token:
        if left is _NOTHING:
            return right
        text = left.text + right.text
        self._spend(len(text))
        tokens = list(tokenize(text))
        if len(tokens) != 1:
            message = f"'##' joins '{left.text}' and '{right.text}', which do not make one token"
            raise ReadError(self._use.at, message)
        tokens[0].spaced = left.spaced
        return tokens[0]


def located(doubt: Note, at: Location) -> Note:
    """`doubt`, located at `at` if it has no location, as for a predefined macro."""
    return doubt._replace(location=at) if doubt.location is NOWHERE else doubt


def _painted(token: Token) -> Token:
    token = token.copy()
    token.painted = token.kind in WORD_KINDS
    return token


def _quoted(text: str) -> Token:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return Token("STRING", f'"{escaped}"', NOWHERE)


def _place(name: str, at: Location) -> Token:
    return Token("NUMBER", str(at.line), NOWHERE) if name == "__LINE__" else _quoted(at.file)


def _choose_optional(body: list[Token], keep: bool) -> list[Token]:
    """`body` with the contents of each `__VA_OPT__(..)` kept or dropped."""
    chosen: list[Token] = []
    depth = 0
    for previous, token in zip([_END, *body], body, strict=False):
        if not depth and previous.text == "__VA_OPT__" and token.kind == "(":
            chosen.pop()
            depth = 1
        elif depth:
            depth += (token.kind == "(") - (token.kind == ")")
            if depth and keep:
                chosen.append(token)
        else:
            chosen.append(token)
    return chosen
