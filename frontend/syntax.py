"""The syntax tree: what the parser gives to the IR builder.

Every node is located at its first token, except that operators are located at the operator and
members at the member's name.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from choreo_dialect.diagnostics import Location, SourceRange

from .host_facts import HostFunction
from .tokens import Token


@dataclass(eq=False, repr=False)
class Node:
    at: Location
    # The parser sets these. A node that no rule of the grammar gives has none.
    first_token: Token | None = field(default=None, init=False)
    last_token: Token | None = field(default=None, init=False)

    @property
    def range(self) -> SourceRange:
        """All of its text. What comes from a macro has the range of the macro's use."""
        if self.first_token is None or self.last_token is None:
            return SourceRange(self.at, self.at)
        return SourceRange(self.first_token.at, self.last_token.end)


class Expr(Node):
    pass


class Statement(Node):
    pass


@dataclass(eq=False, repr=False)
class Name(Expr):
    """A user's name, or a builtin that is applied like one: `cdiv`, `select`, `__exp`."""

    text: str


@dataclass(eq=False, repr=False)
class Word(Expr):
    """`true`, `false`, `inf`, `nullptr` or `_`."""

    text: str


@dataclass(eq=False, repr=False)
class Number(Expr):
    """A numeric or character literal, as written."""

    text: str


class Integer(NamedTuple):
    value: int
    type: str


@dataclass(eq=False, repr=False)
class Constant(Expr):
    """A template parameter or a constant of the C++, once its value is known."""

    text: str
    number: Integer


@dataclass(eq=False, repr=False)
class String(Expr):
    """Adjacent string literals, joined, with their escapes decoded."""

    value: bytes


@dataclass(eq=False, repr=False)
class TypeName(Expr):
    """`int`, `bool`, `void`, `auto`, an element type or its alias, as written."""

    text: str


@dataclass(eq=False, repr=False)
class Paren(Expr):
    inner: Expr


@dataclass(eq=False, repr=False)
class Unary(Expr):
    """`- + ! ~ # &` before an operand."""

    operator: str
    operand: Expr


@dataclass(eq=False, repr=False)
class Increment(Expr):
    operator: str
    target: Expr
    prefix: bool


@dataclass(eq=False, repr=False)
class Chained(Expr):
    """The `b = e` of `a = b = e`."""

    target: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Binary(Expr):
    """C++'s binary operators, and `#`, `#+` and `#-`."""

    operator: str
    left: Expr
    right: Expr


@dataclass(eq=False, repr=False)
class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(eq=False, repr=False)
class Count(Expr):
    """`|x|`, or `|f32|` with a TypeName."""

    operand: Expr


@dataclass(eq=False, repr=False)
class Brackets(Expr):
    """`[a, b]`, or with a base `s [(0) / 2]` and `t[k]`."""

    base: Expr | None
    items: list[Expr]


@dataclass(eq=False, repr=False)
class Braces(Expr):
    """`{a, b}`, or with a base `t {(1), (0)}`."""

    base: Expr | None
    items: list[Expr]


@dataclass(eq=False, repr=False)
class Apply(Expr):
    """`s(0)`, `a(-1)`, `cdiv(a, b)`, `__exp(x)`."""

    base: Expr
    arguments: list[Expr]


@dataclass(eq=False, repr=False)
class Member(Expr):
    """`x.span`, `x.at(i)`, `x.view(e : t)`. Without parentheses, `arguments` is None."""

    base: Expr
    name: str
    arguments: list[Expr] | None
    strides: list[Expr] | None


@dataclass(eq=False, repr=False)
class Convert(Expr):
    """`__to<f32>(e)`, `__to<"C++ type">(e)` or `__to_sat<u8>(e)`."""

    target: TypeName | String
    operand: Expr
    saturates: bool = False


@dataclass(eq=False, repr=False)
class Call(Expr):
    """`call ns::k<1, f32>(x)`; `callee` is "ns::k"."""

    callee: str
    template_arguments: list[Expr]
    arguments: list[Expr]


@dataclass(eq=False, repr=False)
class Use(Expr):
    """`helper<1, f32>(x)`."""

    helper: str
    template_arguments: list[Expr]
    arguments: list[Expr]


@dataclass(eq=False, repr=False)
class Type(Node):
    """`[storage] NAME`, then `[dims]`, `mdspan[dims]`, `mdspan<rank>` or nothing.

    A dimension written `?` or `??` is the Word `_`.
    """

    storage: str | None
    name: TypeName
    dims: list[Expr] | None
    rank: Expr | None


@dataclass(eq=False, repr=False)
class Declarator(Node):
    """`a`, `a = e`, `a{e}`, `t[2][3]`."""

    name: Name
    array: list[Expr]
    value: Expr | None


@dataclass(eq=False, repr=False)
class Declare(Statement):
    """Scalars and buffers. `mutable a = e;` has no type."""

    mutable: bool
    type: Type | None
    declarators: list[Declarator]


@dataclass(eq=False, repr=False)
class DefineShape(Statement):
    """`[mdspan[<rank>]] s : e`."""

    rank: Expr | None
    name: Name
    value: Expr


@dataclass(eq=False, repr=False)
class DefineTuple(Statement):
    """`ituple[<rank>] t = e`. Without the keyword it is an Assign."""

    rank: Expr | None
    name: Name
    value: Expr


@dataclass(eq=False, repr=False)
class Assign(Statement):
    """`target = e` or a compound assignment such as `+=`."""

    operator: str
    target: Expr
    value: Expr


@dataclass(eq=False, repr=False)
class Evaluate(Statement):
    """A Call, a Use, an Increment or a builtin (an atomic) whose value is dropped."""

    value: Expr


@dataclass(eq=False, repr=False)
class Block(Statement):
    """Statements in braces. A comma list is spliced into its block, one statement an item."""

    statements: list[Statement]
    end: Location


@dataclass(eq=False, repr=False)
class Invalid(Statement):
    """A statement whose error has been reported, with the names that it mentions."""

    names: list[str]


@dataclass(eq=False, repr=False)
class If(Statement):
    """Bodies are always Blocks, braced or not. `else if` is an `otherwise` holding one If."""

    condition: Expr
    then: Block
    otherwise: Block | None


@dataclass(eq=False, repr=False)
class InThreads(Statement):
    condition: Expr
    body: Block
    asynchronous: bool


@dataclass(eq=False, repr=False)
class While(Statement):
    condition: Expr
    body: Block


@dataclass(eq=False, repr=False)
class Jump(Statement):
    """`break`, `continue`, `yield`, or `__cpp__` for `__cpp__("return;")`."""

    word: str


@dataclass(eq=False, repr=False)
class Return(Statement):
    value: Expr | None


@dataclass(eq=False, repr=False)
class Binding(Node):
    """`x in e`, `{x, y} in e`, `idx = {x, y} in e`; in `parallel`, `by e` may have no name."""

    name: Name | None
    components: list[Name] | None
    bounds: Expr


@dataclass(eq=False, repr=False)
class With(Statement):
    bindings: list[Binding]
    twins: list[tuple[Name, Name]]
    body: Block


@dataclass(eq=False, repr=False)
class Range(Node):
    """`y` or `y(low:high:step)` in a `foreach`."""

    name: Name
    low: Expr | None
    high: Expr | None
    step: Expr | None


@dataclass(eq=False, repr=False)
class Hint(Node):
    """A word with arguments: `unroll(2)`, the modifier `.swiz<64>`, `[[maxnreg(168)]]`."""

    name: str
    arguments: list[Expr]


@dataclass(eq=False, repr=False)
class Foreach(Statement):
    items: list[Range | Binding]
    hints: list[Hint]
    body: Block


@dataclass(eq=False, repr=False)
class Parallel(Statement):
    """One level. `parallel p by 2, q by 8` is a Parallel whose body holds another.

    `launch` is the `.async` or the `<stream>` after the keyword. An unused variable is named `_`.
    """

    binding: Binding
    level: str | None
    body: Block
    launch: Hint | None = None


@dataclass(eq=False, repr=False)
class Annotated(Statement):
    """`[[attribute, ..]]` and the statement after it, which a comma list makes several."""

    attributes: list[Hint]
    statements: list[Statement]


@dataclass(eq=False, repr=False)
class Dma(Statement):
    """`[future =] dma.operation<parameters>[.async][.zfill] source => destination [after ..]`.

    A destination that is a `str` is a storage. `parameters` are the permutation of `transp`, or
    the three amounts and the value of `pad`. `event` is the slot of `.async<e>`.
    """

    future: Name | None
    operation: str
    parameters: list[Expr]
    asynchronous: bool
    zfill: bool
    source: Expr
    destination: Expr | str
    after: list[Expr]
    tma: bool
    event: Expr | None
    hints: list[Hint]
    edge: Hint | None = None
    """`.fill<v>`, `.clamp` or `.mirror`."""


@dataclass(eq=False, repr=False)
class DeclareEvents(Statement):
    """`[storage] event[<threshold>] a, b[3] = ready`, where the value is the Word `ready`."""

    storage: str | None
    threshold: Expr | None
    declarators: list[Declarator]


@dataclass(eq=False, repr=False)
class Trigger(Statement):
    slots: list[Expr]
    after: list[Expr]


@dataclass(eq=False, repr=False)
class Mma(Statement):
    """`[result =] mma.operation[.type][.modifier].. operands`. A product is such as "row.col"."""

    result: Expr | None
    operation: str
    type: TypeName | None
    modifiers: list[Hint]
    operands: list[Expr]


@dataclass(eq=False, repr=False)
class DeclareFragments(Statement):
    """`frag[.TYPE] c[2] {v}`, or with extents in its type `frag f32 [64] x`."""

    type: Type | None
    declarators: list[Declarator]


@dataclass(eq=False, repr=False)
class Elementwise(Statement):
    """`apply {i, j} in x.span BODY`."""

    binding: Binding
    body: Block


@dataclass(eq=False, repr=False)
class EmptyFuture(Statement):
    """`name = dma.any`."""

    name: Name


@dataclass(eq=False, repr=False)
class Command(Statement):
    """`wait`, `swap`, `rotate`, `print`, `println`, `assert`, `copy` or a reduction."""

    word: str
    arguments: list[Expr]


@dataclass(eq=False, repr=False)
class Sync(Statement):
    """`sync.kind [: level]`, where kind is `shared`, `global`, `barrier` or `fence`."""

    kind: str
    level: str | None


@dataclass(eq=False, repr=False)
class Parameter(Node):
    type: Type
    name: Name | None


class TemplateParameter(NamedTuple):
    """`type` is that of a number, and is empty for a `typename`."""

    name: str
    type: str
    default: str | Integer | None

    @property
    def wanted(self) -> str:
        return "an integer constant" if self.type else "an element type"


@dataclass(eq=False, repr=False)
class Function(Node):
    """Located at `__co__` or `__co_inline__`. A prototype has no body.

    `scopes` names the C++ scopes around it, and `namespaces` those that are named namespaces.
    `ordinal` counts the file's functions from 1. A helper `is_broken` if it could not be read.
    """

    result: Type
    name: Name
    parameters: list[Parameter]
    body: Block | None
    scopes: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    ordinal: int = 0
    template: tuple[TemplateParameter, ...] = ()
    is_broken: bool = False


@dataclass(eq=False, repr=False)
class HostText(Node):
    """C++ that passes through byte for byte; `at` is where its first byte stands."""

    text: bytes


@dataclass(eq=False, repr=False)
class File:
    """`host_functions` is keyed by unqualified name. `macros` has every name ever defined."""

    pieces: list[HostText | Function]
    host_functions: dict[str, HostFunction]
    macros: frozenset[str]
    thread_uses: dict[str, str]
    """What `find_thread_uses` says of the C++."""
    helpers: dict[str, Function] = field(default_factory=dict[str, Function])
    templates: list[Function] = field(default_factory=list[Function])
    """`pieces` has their instances."""
