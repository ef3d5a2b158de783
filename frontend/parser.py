"""Parses one Choreo function, and carries on after each statement that has an error."""

from . import syntax
from .automaton import Automaton
from .indentation import blame_unclosed_brace
from .keywords import name_reading
from .readings import AMBIGUOUS, join_cpp_type, reading
from .source import DEEPEST_NESTING, HIGHEST_RANK, LimitError, ReadError, too_deep
from .syntax_errors import explain, lacks_semicolon
from .token_buffer import HEADER_WORDS, STATEMENT_WORDS, TokenBuffer
from .tokens import END, Token
from .tree import Tree
from .unsupported import find_unsupported

_PREFIX = "prefix operators"
_NESTING = {
    **dict.fromkeys((*HEADER_WORDS, "_BODY", "_APPLY", "_ATTRIBUTES"), "statements"),
    **dict.fromkeys(("(", "_PLACE", "[", "{", "?"), "brackets"),
    **dict.fromkeys(("-", "+", "!", "~", "#", "&", "++", "--", "|"), _PREFIX),
    "call": "calls",
}
_LONGEST_LIST = 100
_UNRESERVED_HEADERS = ("for", "do", "switch", "apply")


def parse_function(
    tokens: TokenBuffer, first: int, margin: int, errors: list[ReadError]
) -> syntax.Function | None:
    """Parse from `tokens[first]`, reading no token past the end of a correct function."""
    parser = _Parser("function", tokens, first, Tree(), errors, 0)
    function = parser.parse()
    if errors or parser.ran_out:
        blamed = blame_unclosed_brace(tokens, margin, errors, ran_out=parser.ran_out)
        if blamed is not errors:
            errors[:] = blamed
            return None
    return function if isinstance(function, syntax.Function) else None


class _Parser:
    def __init__(
        self,
        start: str,
        tokens: TokenBuffer,
        first: int,
        tree: Tree,
        errors: list[ReadError],
        depth: int,
    ) -> None:
        self.index = self._first = self._recovered_at = first
        self.ran_out = False
        self._tokens = tokens
        self._tree = tree
        self._errors = errors
        self._depth = depth
        self._automaton = Automaton(start, tokens, tree)
        # For each kind of nesting, the tokens that opened a level, with their places on the stack.
        self._openers: dict[str, list[tuple[int, Token]]] = {key: [] for key in _NESTING.values()}

    def parse(self) -> object:
        """The value of the start symbol; None if it could not be read."""
        automaton, tokens = self._automaton, self._tokens
        while len(actions := automaton.actions) > 1 or END not in actions:
            index = self.index
            if "CPP_TYPE" in actions:
                join_cpp_type(tokens, index)
            kind = tokens[index].kind
            if kind == "NAME":
                kind = name_reading(tokens, index, automaton)
            elif kind in AMBIGUOUS:
                kind = reading(tokens, index, automaton)
            elif kind == ";" and self._parts_body_from_else():
                self.index += 1
                continue
            try:
                if kind != END and automaton.reduce_before(kind, index):
                    if kind in _NESTING:
                        self._nest(kind)
                    elif kind == ",":
                        self._limit_list()
                    automaton.shift(kind, tokens[index], index)
                    self.index += 1
                    continue
                rejection = None
            except ReadError as error:
                rejection = error
            if not self._recover(rejection):
                return None
        automaton.reduce_before(END, self.index)
        return automaton.values[-1]

    def _parts_body_from_else(self) -> bool:
        """Whether this is the `;` of `if (c) { .. }; else`, which has only one meaning."""
        return (
            self._tokens[self.index - 1].kind == "}"
            and self._automaton.accepts("else")
            and self._tokens[self.index + 1].kind == "else"
        )

    def _nest(self, kind: str) -> None:
        what = _NESTING[kind]
        actions, values = self._automaton.actions, self._automaton.values
        if what is _PREFIX and "<unary>" not in actions:
            return
        if kind == "_BODY" and ("<body>" in actions or "<statement>" not in actions):
            return
        openers = self._openers[what]
        while openers:
            height, opener = openers[-1]
            if height < len(values) and values[height] is opener:
                break
            openers.pop()
        token = self._tokens[self.index]
        openers.append((len(values), token))
        if len(openers) + (self._depth if what == "statements" else 0) > DEEPEST_NESTING:
            raise too_deep(token.at, what)

    def _limit_list(self) -> None:
        """Stop reading a shape or tuple that is far past the highest rank."""
        opener, items = self._automaton.values[-2:]
        if isinstance(opener, Token) and opener.kind in ("[", "{") and len(items) > _LONGEST_LIST:
            message = f"this has more than {_LONGEST_LIST} components; the limit is {HIGHEST_RANK}"
            raise LimitError(opener.at, message)

    def _recover(self, rejection: ReadError | None) -> bool:
        """Report the error and skip its statement. Return whether parsing can continue."""
        automaton, tokens, index = self._automaton, self._tokens, self.index
        follows_statement = index > self._first and (
            index == self._recovered_at
            or (tokens[index - 1].kind in (";", "{", "}") and automaton.accepts("while"))
        )
        if follows_statement and not rejection and not automaton.accepts("?"):
            automaton.reduce_before(";", index)
        height = automaton.statement_height()
        if height is not None and tokens[index].kind == END:
            self.ran_out = True
            return False
        first = self._first
        if height is not None:
            first = automaton.firsts[height] if height < len(automaton.firsts) else index
        error = rejection or explain(tokens, first, index, automaton.accepts)
        if not rejection and lacks_semicolon(tokens, first, index, automaton.accepts):
            own = list(range(first, index))
        else:
            own = [*range(first, index), *self._skip(first, in_signature=height is None)]
        statement = [tokens[position] for position in own]
        found = find_unsupported(statement, in_signature=height is None)
        if not found and all(token.kind != "REPORTED" for token in statement):
            found = [error]
        ends = {token.at: token.end for token in statement}
        for error in found:
            error.end = ends.get(error.at)
        self._errors += found
        if height is None or self.ran_out:
            return False
        names = {
            tokens[position].text: None
            for position in range(first, self.index)
            if tokens[position].kind in ("NAME", "REPORTED") and tokens[position - 1].kind != "."
        }
        automaton.replace_statement(height, syntax.Invalid(tokens[first].at, list(names)), first)
        self._recovered_at = self.index
        return True

    def _skip(self, first: int, *, in_signature: bool) -> list[int]:
        """Skip the statement at `first`, and return the indices of its tokens outside bodies."""
        tokens = self._tokens
        head = tokens[first]
        has_body = in_signature or head.kind in HEADER_WORDS or head.text in _UNRESERVED_HEADERS
        kinds = [tokens[position].kind for position in range(first, self.index)]
        lists = kinds.count("{") - kinds.count("}")
        parentheses = kinds.count("(") - kinds.count(")")
        semicolons_inside = 2 if head.text in ("for", "foreach", "parallel") else 0
        own: list[int] = []
        while (kind := tokens[self.index].kind) != END:
            index = self.index
            if (kind == "}" and lists <= 0 and not self._ends_initialiser()) or (
                kind in STATEMENT_WORDS
                and not has_body
                and index > first
                and tokens.starts_line(index)
            ):
                break
            if kind == "{" and tokens.opens_statements(index) and self._may_be_body(has_body):
                known = len(self._errors)
                self._skip_body()
                if head.text == "switch":
                    del self._errors[known:]
                ended = True
            else:
                own.append(index)
                self.index += 1
                lists += (kind == "{") - (kind == "}")
                parentheses += (kind == "(") - (kind == ")")
                if max(lists, parentheses) > DEEPEST_NESTING:
                    raise too_deep(tokens[index].at, "brackets")
                # A full-width semicolon, or one inside an unclosed string, ends it too.
                ended = kind != "STRING" and tokens[index].text.rstrip().endswith((";", "\uff1b"))
                if (
                    ended
                    and parentheses > 0
                    and semicolons_inside
                    and tokens[first + 1].kind == "("
                ):
                    semicolons_inside -= 1
                    ended = False
            if not ended:
                continue
            if in_signature or self.ran_out:
                break
            sequel = {"if": "else", "else": "else", "do": "while"}.get(head.text)
            if tokens[self.index].kind != sequel:
                break
            head = tokens[self.index]
            lists = 0
        return own

    def _ends_initialiser(self) -> bool:
        """Whether this is the `}` of `f32 [4] a 0};`, rather than that of a block."""
        tokens, index = self._tokens, self.index
        return tokens[index - 1].kind == "NUMBER" and tokens[index + 1].kind == ";"

    def _may_be_body(self, expected: bool) -> bool:
        """Whether this `{` may open a body. With more on its line, it is likely an initialiser."""
        index = self.index
        after_parenthesis = self._tokens[index - 1].kind == ")"
        return expected or after_parenthesis or self._tokens.starts_line(index + 1)

    def _skip_body(self) -> None:
        depth = self._depth + 1 + len(self._open_statements())
        if depth > DEEPEST_NESTING + 1:
            raise too_deep(self._tokens[self.index].at, "statements")
        parser = _Parser("orphan", self._tokens, self.index, self._tree, self._errors, depth)
        parser.parse()
        self.index, self.ran_out = parser.index, parser.ran_out

    def _open_statements(self) -> list[Token]:
        values = self._automaton.values
        height = self._automaton.statement_height() or 0
        return [
            opener
            for place, opener in self._openers["statements"]
            if place < height and values[place] is opener
        ]
