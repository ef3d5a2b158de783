"""The dotted words that begin a `dma`, `tma` or `mma` statement, and what each may be."""

from typing import NamedTuple

from choreo_dialect.diagnostics import Location

from . import syntax
from .source import ReadError
from .syntax import Expr, Hint
from .tokens import TYPE_NAMES, UNRESERVED_TYPES, Token
from .unsupported import check_type, unsupported

_LAYOUTS = ("row", "col")
_OPERATIONS = {
    "dma": ("copy", "transp", "pad", "any"),
    "tma": ("copy", "load", "any"),
    "mma": ("fill", "load", "store", *_LAYOUTS, "scale", "commit", "wait"),
}
_SWIZZLES = ("swiz", "swizzle")
_EDGES = ("fill", "clamp", "mirror")
_COPY_MODIFIERS = (
    *("async", "zfill", *_EDGES, *_SWIZZLES),
    *("multicast", "evict_first", "evict_last", "promote"),
)
_MMA_MODIFIERS = {
    "load": ("frag", *_SWIZZLES),
    "store": ("transp", "mask", *_SWIZZLES),
    **dict.fromkeys(_LAYOUTS, ("async", "scale", "sp")),
}
_FURTHER_OPERANDS = {"sp": ("metadata",), "scale": ("rows", "factor")}
_FORMS = {
    "fill": "'c = mma.fill value;' or 'mma.fill c, value;'",
    "load": "'x = mma.load view;' or 'mma.load view, x;'",
    "store": "'mma.store c, view;'",
    "mask": "'mma.store.mask c, view, rows, columns;', where the columns are optional",
    "scale": "'mma.scale c, rows, factor;'",
    "commit": "'mma.commit;'",
    "wait": "'mma.wait<n>;'",
}


def one_of(token: Token, what: str, *choices: str) -> str:
    if token.text in choices:
        return token.text
    if not choices:
        raise ReadError(token.at, f"'{token.text}' is not {what}, which takes none")
    *others, last = (f"'{choice}'" for choice in choices)
    listed = f"{', '.join(others)} or {last}" if others else last
    raise ReadError(token.at, f"'{token.text}' is not {what}; expected {listed}")


def words_after(unit: str, words: list[str]) -> tuple[str, ...]:
    """What may follow `unit.word.word.`, for an editor."""
    if not words:
        return _OPERATIONS[unit]
    if unit != "mma":
        return tuple(word for word in _COPY_MODIFIERS if word not in words)
    if len(words) == 1 and words[0] in _LAYOUTS:
        return _LAYOUTS
    return tuple(TYPE_NAMES) if words == ["fill"] else _MMA_MODIFIERS.get(words[0], ())


class Head(NamedTuple):
    """`unit.operation.modifier..`. Each word has the arguments of its own `<..>`."""

    unit: str
    operation: Hint
    modifiers: list[Hint]

    @staticmethod
    def begin(unit: str, operation: Token) -> "Head":
        what = "a DMA operation" if unit == "dma" else f"an operation of '{unit}'"
        return Head(unit, Hint(operation.at, one_of(operation, what, *_OPERATIONS[unit]), []), [])

    @property
    def spelling(self) -> str:
        return f"{self.unit}.{self.operation.name}"

    def find(self, name: str) -> Hint | None:
        return next((modifier for modifier in self.modifiers if modifier.name == name), None)

    def add_modifier(self, word: Token) -> None:
        operation = self.operation.name
        if self.unit != "mma":
            if word.text == "sp":
                raise unsupported(word.at, "'.sp' on a copy")
            one_of(word, "a DMA modifier", *_COPY_MODIFIERS)
        elif operation in _LAYOUTS and not self.modifiers:
            one_of(word, "a layout", *_LAYOUTS)
        elif word.text == "async" and operation in ("load", "store"):
            raise unsupported(word.at, f"'{self.spelling}.async'")
        elif operation == "fill" and not self.modifiers:
            check_type(word.text, word.at)
            if word.kind != "TYPE" and word.text not in UNRESERVED_TYPES:
                raise ReadError(word.at, f"'{word.text}' is not a type, as in 'mma.fill.f32'")
        else:
            one_of(word, f"a modifier of '{self.spelling}'", *_MMA_MODIFIERS.get(operation, ()))
        self.modifiers.append(Hint(word.at, word.text, []))

    def add_arguments(self, arguments: list[Expr]) -> None:
        """Those of `transp` and `pad` may follow a modifier: `dma.transp.async<1, 0>`."""
        operation = self.operation
        takes_own = operation.name in ("transp", "pad", "wait")
        last = self.modifiers[-1] if self.modifiers else operation
        binds = last.name == "async" and self.unit != "mma"
        takes_one = last.name in (*_SWIZZLES, "promote") or (
            last.name == "fill" and self.unit != "mma"
        )
        if takes_one or (binds and (operation.arguments or not takes_own)):
            if last.arguments or len(arguments) > 1:
                raise ReadError(last.at, f"'.{last.name}' takes one value in '<..>'")
            last.arguments = arguments
        elif takes_own and not operation.arguments:
            operation.arguments = arguments
        else:
            amount = "only one" if operation.arguments else "no"
            raise ReadError(operation.at, f"'{self.spelling}' takes {amount} '<..>'")


def copy_statement(
    at: Location, head: Head, source: Expr, destination: Expr | str, after: list[Expr]
) -> syntax.Dma:
    operation = head.operation
    if operation.name == "any":
        message = f"'{head.spelling}' copies nothing; write 'f = {head.spelling};'"
        raise ReadError(operation.at, message)
    if operation.name == "transp" and not operation.arguments:
        raise ReadError(operation.at, "'dma.transp' needs a permutation, as in 'dma.transp<1, 0>'")
    if operation.name == "pad" and len(operation.arguments) != 4:
        message = "'dma.pad' is written 'dma.pad<{low, ..}, {high, ..}, {middle, ..}, value>'"
        raise ReadError(operation.at, message)
    events = [event for m in head.modifiers if m.name == "async" for event in m.arguments]
    if len(events) > 1:
        raise ReadError(events[1].at, "a copy is bound to only one event")
    return syntax.Dma(
        at,
        future=None,
        operation=operation.name,
        parameters=operation.arguments,
        asynchronous=head.find("async") is not None,
        zfill=head.find("zfill") is not None,
        source=source,
        destination=destination,
        after=after,
        tma=head.unit == "tma",
        event=events[0] if events else None,
        hints=[m for m in head.modifiers if m.name not in ("async", "zfill", *_EDGES)],
        edge=_edge(head),
    )


def _edge(head: Head) -> Hint | None:
    edges = [modifier for modifier in head.modifiers if modifier.name in _EDGES]
    if not edges:
        return None
    edge, *others = edges
    if rival := next(iter(others), head.find("zfill")):
        raise ReadError(rival.at, f"a copy cannot have both '.{edge.name}' and '.{rival.name}'")
    if head.spelling != "dma.copy":
        raise unsupported(edge.at, f"'.{edge.name}' on '{head.spelling}'")
    if edge.name == "fill" and not edge.arguments:
        raise ReadError(edge.at, "'.fill' needs a value, as in 'dma.copy.fill<-inf>'")
    if edge.name != "fill" and head.find("async"):
        raise unsupported(edge.at, f"'.{edge.name}' on an asynchronous copy")
    return edge


def mma_statement(
    at: Location, head: Head, result: Expr | None, operands: list[Expr]
) -> syntax.Mma:
    operation, modifiers, type = head.operation.name, head.modifiers, None
    if operation in _LAYOUTS:
        if not modifiers:
            message = "a product names two layouts, as in 'mma.row.col'"
            raise ReadError(head.operation.at, message)
        operation, modifiers = f"{operation}.{modifiers[0].name}", modifiers[1:]
    elif operation == "fill" and modifiers:
        type, modifiers = syntax.TypeName(modifiers[0].at, modifiers[0].name), []
    elif operation == "wait":
        modifiers = [head.operation]
    form = "mask" if head.find("mask") else operation
    if not _fits(form, head, result is not None, len(operands)):
        suffix = "".join(f".{name}" for name in _FURTHER_OPERANDS if head.find(name))
        listed = ", ".join(_product_operands(head))
        written = _FORMS.get(form, f"'mma.{operation}{suffix} {listed};'")
        raise ReadError(head.operation.at, f"this is written {written}")
    return syntax.Mma(at, result, operation, type, modifiers, operands)


def _fits(form: str, head: Head, has_result: bool, operands: int) -> bool:
    if form in ("fill", "load"):
        return has_result + operands == 2
    if form not in _FORMS:
        return operands == len(_product_operands(head))
    counts = {"store": (2,), "mask": (3, 4), "scale": (3,)}
    return not has_result and operands in counts.get(form, (0,))


def _product_operands(head: Head) -> list[str]:
    further = (
        each for name, added in _FURTHER_OPERANDS.items() if head.find(name) for each in added
    )
    return ["c", "a", "b", *further]
