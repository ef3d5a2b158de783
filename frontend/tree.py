"""Builds the syntax tree as the parser reduces: one method for each alias of `grammar.lark`.

Every method is given the place of its rule's first token, then the rule's values.
"""

from typing import TypeVar

from choreo_dialect.diagnostics import Location

from . import syntax
from .habits import choreo_word
from .modifiers import Head, copy_statement, mma_statement, one_of
from .source import DEEPEST_NESTING, ReadError, encode, too_deep
from .syntax import Binding, Block, Expr, Name, Statement
from .tokens import END, NOWHERE, Token, check_number, string_value
from .unsupported import check_member, check_type

_T = TypeVar("_T")
_Statements = Statement | list[Statement]
_Pattern = tuple[Name | None, list[Name]]
_Level = tuple[Binding, str | None]
_Choice = tuple[Location, Expr, Expr]
_Twin = tuple[Name, Name]
_Suffix = syntax.Apply | syntax.Member | syntax.Brackets | syntax.Braces
_DETACHED = Expr(NOWHERE)
_NO_HELPER = (
    "a C++ function is called with 'call {0}(..)'; "
    "for a Choreo function, mark it '__co_inline__' and define it above"
)
SYNC_KINDS = ("shared", "global", "barrier", "fence")
FRAGMENT_COMMANDS = ("copy", "reduce_max", "reduce_sum", "all_reduce_sum")


def _unwrapped(value: Expr) -> Expr:
    while isinstance(value, syntax.Paren):
        value = value.inner
    return value


def _listed(statements: _Statements) -> list[Statement]:
    return statements if isinstance(statements, list) else [statements]


class _Lists:
    def empty(self, at: Location) -> list[object]:
        return []

    def first(self, at: Location, item: _T) -> list[_T]:
        return [item]

    def more(self, at: Location, items: list[_T], *added: _T) -> list[_T]:
        items += added
        return items

    def items(self, at: Location, *items: _T) -> list[_T]:
        return list(items)

    def enclosed(self, at: Location, head: _T, rest: list[_T]) -> list[_T]:
        return [head, *rest]

    def here(self, at: Location) -> Location:
        return at

    def text(self, at: Location, token: Token) -> str:
        return token.text


class _Expressions(_Lists):
    def __init__(self) -> None:
        self._first_mention: dict[str, Location] = {}

    def name(self, at: Location, token: Token) -> Name:
        self._first_mention.setdefault(token.text, at)
        return Name(at, token.text)

    def has_met(self, name: str) -> bool:
        return name in self._first_mention

    def word(self, at: Location, token: Token) -> Expr:
        return syntax.Word(at, token.text)

    def number(self, at: Location, token: Token) -> Expr:
        check_number(token)
        return syntax.Number(at, token.text)

    def string(self, at: Location, tokens: list[Token]) -> Expr:
        return syntax.String(at, b"".join(map(string_value, tokens)))

    def cpp_type(self, at: Location, token: Token) -> Expr:
        return syntax.String(at, encode(token.text))

    def type_name(self, at: Location, token: Token) -> syntax.TypeName:
        node = syntax.TypeName(at, token.text)
        node.first_token = node.last_token = token
        return node

    def paren(self, at: Location, inner: Expr) -> Expr:
        return syntax.Paren(at, inner)

    def unary(self, at: Location, operator: Token, operand: Expr) -> Expr:
        return syntax.Unary(at, operator.text, operand)

    def prefix_step(self, at: Location, operator: Token, target: Expr) -> Expr:
        return syntax.Increment(at, operator.text, _unwrapped(target), True)

    def postfix_step(self, at: Location, target: Expr, operator: Token) -> Expr:
        return syntax.Increment(operator.at, operator.text, _unwrapped(target), False)

    def binary(self, at: Location, left: Expr, operator: Token, right: Expr) -> Expr:
        return syntax.Binary(operator.at, operator.text, left, right)

    def choice(self, at: Location, condition: Expr, mark: Token, then: Expr, _: Token) -> _Choice:
        return mark.at, condition, then

    def conditional(self, at: Location, choices: list[_Choice], value: Expr) -> Expr:
        for mark, condition, then in reversed(choices):
            value = syntax.Conditional(mark, condition, then, value)
        return value

    def value_or_type(self, at: Location, value: Expr) -> Expr:
        """A name first met where a type may stand cannot be a variable."""
        if isinstance(value, Name) and self._first_mention[value.text] is value.at:
            check_type(value.text, value.at)
        return value

    def count(self, at: Location, operand: Expr) -> Expr:
        return syntax.Count(at, self.value_or_type(at, operand))

    def brackets(self, at: Location, items: list[Expr]) -> Expr:
        return syntax.Brackets(at, None, items)

    def braces(self, at: Location, items: list[Expr]) -> Expr:
        return syntax.Braces(at, None, items)

    def apply(self, at: Location, arguments: list[Expr]) -> Expr:
        return syntax.Apply(at, _DETACHED, arguments)

    def member(
        self,
        at: Location,
        name: Token,
        arguments: list[Expr] | None,
        strides: list[Expr] | None = None,
    ) -> Expr:
        return syntax.Member(name.at, _DETACHED, name.text, arguments, strides)

    def attach(self, at: Location, base: Expr, suffix: _Suffix) -> Expr:
        suffix.base = base
        if isinstance(suffix, syntax.Member):
            check_member(suffix)
        else:
            suffix.at = at
        return suffix

    def builtin(self, at: Location, name: Token, arguments: list[Expr]) -> Expr:
        return syntax.Apply(at, Name(at, name.text), arguments)

    def convert(self, at: Location, target: syntax.TypeName | syntax.String, value: Expr) -> Expr:
        return syntax.Convert(at, target, value)

    def saturate(self, at: Location, target: syntax.TypeName, value: Expr) -> Expr:
        return syntax.Convert(at, target, value, saturates=True)

    def call(
        self, at: Location, callee: list[Token], template: list[Expr] | None, arguments: list[Expr]
    ) -> Expr:
        return syntax.Call(at, "".join(part.text for part in callee), template or [], arguments)

    def use(
        self, at: Location, helper: Token, template: list[Expr] | None, arguments: list[Expr]
    ) -> Expr:
        return syntax.Use(at, helper.text, template or [], arguments)


class _Declarations(_Expressions):
    def type(
        self, at: Location, storage: Token | None, name: Token, dims: list[Expr] | None
    ) -> syntax.Type:
        return syntax.Type(at, storage and storage.text, self.type_name(name.at, name), dims, None)

    def ranked_type(
        self, at: Location, storage: Token | None, name: Token, rank: Expr
    ) -> syntax.Type:
        return syntax.Type(at, storage and storage.text, self.type_name(name.at, name), None, rank)

    def aggregate_type(self, at: Location, name: Token, rank: Expr | None) -> syntax.Type:
        return syntax.Type(at, None, self.type_name(at, name), None, rank)

    def unknown_extent(self, at: Location) -> Expr:
        return syntax.Word(at, "_")

    def parameter(self, at: Location, type: syntax.Type, name: Name | None) -> syntax.Parameter:
        return syntax.Parameter(at, type, name)

    def reference(self, at: Location, type: syntax.Type, name: Name | None) -> syntax.Parameter:
        if type.dims is None and type.rank is None:
            raise ReadError(at, "only a buffer parameter takes '&'; a scalar is passed by value")
        return syntax.Parameter(at, type, name)

    def signature(
        self,
        at: Location,
        result: syntax.Type,
        name: Name,
        parameters: list[syntax.Parameter] | None,
    ) -> syntax.Function:
        match parameters:
            case [syntax.Parameter(type=syntax.Type(dims=None, rank=None) as only, name=None)]:
                parameters = [] if only.name.text == "void" else parameters
            case _:
                pass
        return syntax.Function(at, result, name, parameters or [], None)

    def declarator(
        self, at: Location, name: Name, array: list[Expr], value: Expr | None = None
    ) -> syntax.Declarator:
        return syntax.Declarator(at, name, array, value)

    def braced_declarator(
        self, at: Location, name: Name, array: list[Expr], value: Expr | None
    ) -> syntax.Declarator:
        return syntax.Declarator(at, name, array, value or syntax.Number(at, "0"))

    def declare(
        self, at: Location, type: syntax.Type | None, declarators: list[syntax.Declarator]
    ) -> syntax.Declare:
        for declarator in declarators if type and type.name.text != "auto" else ():
            # As in C++, `= {v}` means `{v}`.
            value = declarator.value
            if isinstance(value, syntax.Braces) and not value.base and len(value.items) == 1:
                declarator.value = value.items[0]
        return syntax.Declare(at, False, type, declarators)

    def declare_mutable(
        self, at: Location, type: syntax.Type | None, declarators: list[syntax.Declarator]
    ) -> Statement:
        declaration = self.declare(at, type, declarators)
        declaration.mutable = True
        return declaration

    def define_shape(self, at: Location, name: Name, value: Expr) -> Statement:
        return syntax.DefineShape(at, None, name, value)

    def define_tuple(self, at: Location, name: Name, value: Expr) -> Statement:
        return syntax.DefineTuple(at, None, name, value)

    def ranked(
        self,
        at: Location,
        rank: Expr | None,
        definitions: list[syntax.DefineShape | syntax.DefineTuple],
    ) -> list[Statement]:
        definitions[0].at = at
        for definition in definitions:
            definition.rank = rank
        return [*definitions]


class _Units(_Declarations):
    """The statements of the copy engines, the events and the tensor cores."""

    def dma(self, at: Location, operation: Token) -> Head:
        return Head.begin("dma", operation)

    def tma(self, at: Location, operation: Token) -> Head:
        return Head.begin("tma", operation)

    def mma(self, at: Location, operation: Token) -> Head:
        return Head.begin("mma", operation)

    def modifier(self, at: Location, head: Head, word: Token) -> Head:
        head.add_modifier(word)
        return head

    def modifier_arguments(self, at: Location, head: Head, arguments: list[Expr]) -> Head:
        head.add_arguments(arguments)
        return head

    def transfer(
        self, at: Location, head: Head, source: Expr, target: Expr | str, after: list[Expr] | None
    ) -> syntax.Dma:
        return copy_statement(at, head, source, target, list(map(_unwrapped, after or ())))

    def named_transfer(self, at: Location, target: Expr, transfer: syntax.Dma) -> Statement:
        transfer.at, transfer.future = at, self._future(target)
        return transfer

    def empty_future(self, at: Location, target: Expr, _: Token, head: Head) -> Statement:
        if head.operation.name != "any":
            message = f"'{head.spelling}' needs 'source => destination'"
            raise ReadError(head.operation.at, message)
        return syntax.EmptyFuture(at, self._future(target))

    def _future(self, target: Expr) -> Name:
        if not isinstance(target := _unwrapped(target), Name):
            raise ReadError(target.at, "the future of a DMA can only be given to a plain name")
        return target

    def mma_statement(self, at: Location, head: Head, operands: list[Expr]) -> Statement:
        return mma_statement(at, head, None, operands)

    def named_mma(self, at: Location, target: Expr, head: Head, operands: list[Expr]) -> Statement:
        return mma_statement(at, head, _unwrapped(target), operands)

    def declare_fragments(
        self, at: Location, type: syntax.Type | None, declarators: list[syntax.Declarator]
    ) -> Statement:
        return syntax.DeclareFragments(at, type, self.declare(at, type, declarators).declarators)

    def event(self, at: Location, name: Name, array: list[Expr], state: Token | None) -> object:
        ready = state and syntax.Word(state.at, one_of(state, "a state of an event", "ready"))
        return syntax.Declarator(at, name, array, ready)

    def declare_events(
        self,
        at: Location,
        storage: Token | None,
        count: Expr | None,
        names: list[syntax.Declarator],
    ) -> Statement:
        return syntax.DeclareEvents(at, storage and storage.text, count, names)

    def trigger(
        self, at: Location, _: list[Token], slots: list[Expr], after: list[Expr] | None
    ) -> Statement:
        if not slots:
            raise ReadError(at, "'trigger' needs an event")
        awaited = list(map(_unwrapped, after or ()))
        return syntax.Trigger(at, list(map(_unwrapped, slots)), awaited)


class Tree(_Units):
    # The last token of the rule being reduced.
    last = Token(END, "", NOWHERE)

    def definition(
        self, at: Location, function: syntax.Function, opening: Location, body: list[Statement]
    ) -> syntax.Function:
        function.body = self.block(opening, body)
        return function

    def splice(self, at: Location, block: list[Statement], added: _Statements) -> list[Statement]:
        block += _listed(added)
        return block

    def block(self, at: Location, statements: list[Statement]) -> Block:
        return Block(at, statements, self.last.at)

    def body(self, at: Location, statement: _Statements) -> Block:
        return statement if isinstance(statement, Block) else self.block(at, _listed(statement))

    def assign(self, at: Location, target: Expr, operator: Token, value: Expr) -> Statement:
        return syntax.Assign(at, operator.text, _unwrapped(target), value)

    def chained(self, at: Location, targets: list[Expr], value: Expr) -> Expr:
        for target in reversed(targets):
            value = syntax.Chained(target.at, _unwrapped(target), value)
        return value

    def evaluate(self, at: Location, value: Expr) -> Statement:
        match value := _unwrapped(value):
            case syntax.Apply(base=Name(text=name)) if name in FRAGMENT_COMMANDS:
                return syntax.Command(at, name, value.arguments)
            case syntax.Apply(base=Name(text=name)) if name not in ("cdiv", "select", "min", "max"):
                if not name.startswith("__") and not choreo_word(name):
                    raise ReadError(at, _NO_HELPER.format(name))
            case syntax.Call() | syntax.Use() | syntax.Increment():
                pass
            case _:
                raise ReadError(at, "this is not a statement: its value is never used")
        return syntax.Evaluate(at, value)

    def command(self, at: Location, word: Token, arguments: list[Expr] | None) -> Statement:
        if word.kind == "FUTURE_COMMAND":
            arguments = [_unwrapped(argument) for argument in arguments or ()]
        return syntax.Command(at, word.text, arguments or [])

    def enclosed_command(
        self, at: Location, word: Token, head: Expr, rest: list[Expr]
    ) -> Statement:
        return self.command(at, word, [head, *rest])

    def sync(self, at: Location, kind: Token, level: str | None) -> Statement:
        return syntax.Sync(at, one_of(kind, "a kind of 'sync'", *SYNC_KINDS), level)

    def jump(self, at: Location, word: Token) -> Statement:
        return syntax.Jump(at, word.text)

    def return_value(self, at: Location, value: Expr | None) -> Statement:
        return syntax.Return(at, value)

    def arm(self, at: Location, condition: Expr, then: Block) -> syntax.If:
        return syntax.If(at, condition, then, None)

    def if_chain(
        self, at: Location, arms: list[syntax.If], otherwise: Block | None = None
    ) -> Statement:
        for arm in reversed(arms):
            arm.otherwise = otherwise
            otherwise = self.block(arm.at, [arm])
        return arms[0]

    def while_loop(self, at: Location, condition: Expr, body: Block) -> Statement:
        return syntax.While(at, condition, body)

    def asynchronous(self, at: Location, modifier: Token) -> str:
        return one_of(modifier, "a modifier of 'inthreads'", "async")

    def in_threads(
        self, at: Location, modifier: str | None, condition: Expr, body: Block
    ) -> Statement:
        return syntax.InThreads(at, condition, body, modifier is not None)

    def pattern(self, at: Location, name: Name | None, components: list[Name]) -> _Pattern:
        return name, components

    def whole_binding(self, at: Location, name: Name | None, bounds: Expr) -> Binding:
        return Binding(at, name, None, bounds)

    def split_binding(self, at: Location, pattern: _Pattern, bounds: Expr) -> Binding:
        return Binding(at, *pattern, bounds)

    def loop_binding(self, at: Location, pattern: _Pattern, bounds: Expr) -> Binding:
        for name in pattern[1]:
            if name.text == "_":
                raise ReadError(name.at, "'_' stands only for a variable of 'parallel'")
        return Binding(at, *pattern, bounds)

    def placeholder(self, at: Location, word: Token) -> Name:
        if word.text != "_":
            raise ReadError(at, f"'{word.text}' is a reserved word, and cannot be a name")
        return Name(at, word.text)

    def twin(self, at: Location, left: Name, right: Name) -> _Twin:
        return left, right

    def with_scope(
        self, at: Location, bindings: list[Binding], twins: list[_Twin] | None, body: Block
    ) -> Statement:
        return syntax.With(at, bindings, twins or [], body)

    def range(
        self,
        at: Location,
        name: Name,
        low: Expr | None = None,
        high: Expr | None = None,
        step: Expr | None = None,
    ) -> syntax.Range:
        return syntax.Range(at, name, low, high, step)

    def stepped_range(
        self, at: Location, name: Name, low: Expr | None, step: Expr | None
    ) -> syntax.Range:
        return syntax.Range(at, name, low, None, step)

    def hint(self, at: Location, name: Token, arguments: list[Expr] | None) -> syntax.Hint:
        return syntax.Hint(at, one_of(name, "a loop hint", "vectorize", "unroll"), arguments or [])

    def foreach(
        self,
        at: Location,
        items: list[syntax.Range | Binding],
        hints: list[syntax.Hint] | None,
        body: Block,
    ) -> Statement:
        return syntax.Foreach(at, items, hints or [], body)

    def level_name(self, at: Location, name: Token, warps: Token | None = None) -> str:
        level = Token(name.kind, f"{name.text}-{warps.text}", name.at) if warps else name
        return one_of(level, "a level", "cluster", "block", "group", "group-4", "thread")

    def level(self, at: Location, binding: Binding, name: str | None) -> _Level:
        return binding, name

    def launch(self, at: Location, stream: Expr) -> syntax.Hint:
        return syntax.Hint(at, "stream", [stream])

    def asynchronous_launch(self, at: Location, word: Token, stream: Expr | None) -> syntax.Hint:
        name = one_of(word, "a modifier of 'parallel'", "async")
        return syntax.Hint(word.at, name, [stream] if stream else [])

    def parallel(
        self, at: Location, launch: syntax.Hint | None, levels: list[_Level], body: Block
    ) -> Statement:
        if len(levels) > DEEPEST_NESTING:
            raise too_deep(at, "statements")
        for binding, level in reversed(levels[1:]):
            body = Block(binding.at, [syntax.Parallel(binding.at, binding, level, body)], body.end)
        return syntax.Parallel(at, *levels[0], body, launch)

    def elementwise(self, at: Location, binding: Binding, body: Block) -> Statement:
        return syntax.Elementwise(at, binding, body)

    def attribute(self, at: Location, name: Token, arguments: list[Expr] | None) -> syntax.Hint:
        return syntax.Hint(at, name.text, arguments or [])

    def annotated(self, at: Location, attributes: list[syntax.Hint], rest: _Statements) -> object:
        if isinstance(rest, syntax.Annotated):
            attributes, rest = attributes + rest.attributes, rest.statements
        return syntax.Annotated(at, attributes, _listed(rest))
