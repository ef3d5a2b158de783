"""The tokens of one function, read on demand: it is the parser that finds where they end."""

from collections.abc import Callable, Container

from .tokens import END, Token

HEADER_WORDS = frozenset(("if", "else", "while", "with", "foreach", "parallel", "inthreads"))
STATEMENT_WORDS = HEADER_WORDS | {
    *("return", "break", "continue", "yield", "sync", "mutable", "ituple"),
    *("COMMAND", "FUTURE_COMMAND"),
}
_BEFORE_LIST = frozenset(("foreach", "with", "parallel", "=", ",", "(", "[", "<", "/", "*", "%"))
_LONGEST_LIST_CHECKED = 64


class TokenBuffer:
    def __init__(
        self, pull: Callable[[], Token], expand: Callable[[list[Token]], list[Token]]
    ) -> None:
        self.read: list[Token] = []
        self.expand = expand
        """Applies the macros in force to tokens that come from a string."""
        self.helpers: Container[str] = ()
        self.is_type_word: Callable[[str], bool] = lambda _: False
        """Whether a word is a template's `typename`, or an alias that the C++ declares."""
        self._pull = pull

    def __getitem__(self, index: int) -> Token:
        """Past the last token, that END token again."""
        read = self.read
        while index >= len(read):
            if read and read[-1].kind == END:
                return read[-1]
            read.append(self._pull())
        return read[index]

    def starts_line(self, index: int) -> bool:
        return index == 0 or self[index].at.line > self[index - 1].end.line

    def opens_statements(self, index: int) -> bool:
        """Whether the `{` at `index` looks like a body, in text that the grammar cannot judge."""
        if index and self[index - 1].kind in _BEFORE_LIST:
            return False
        depth = 0
        for ahead in range(index, index + _LONGEST_LIST_CHECKED):
            kind = self[ahead].kind
            depth += (kind == "{") - (kind == "}")
            if not depth:
                return ahead == index + 1
            if kind in STATEMENT_WORDS or kind in (";", "=", "=>", "dma", "STORAGE", END):
                return True
        return False
