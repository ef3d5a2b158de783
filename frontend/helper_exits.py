"""A helper is expanded in place, so none of its statements may jump out of it."""

from . import syntax
from .elaborate.spelling import descendants
from .source import DEEPEST_NESTING, ReadError, too_deep

_LOOPS = (syntax.Foreach, syntax.While)


def remove_early_exits(helper: syntax.Function) -> None:
    """Leaves each `return` at the end of the helper, or of a branch of its last `if`."""
    assert helper.body
    _require_inner_jumps(helper.body, set())
    _move_to_tail(helper.body, 0)
    is_void = helper.result.name.text in ("void", "auto") and not any(
        statement.value for statement in returns_in(helper.body)
    )
    statements = descendants(helper.body, syntax.Statement)
    is_whole = not any(isinstance(statement, syntax.Invalid) for statement in statements)
    if is_whole and not is_void and not _always_returns(helper.body):
        message = f"`{helper.name.text}` reaches its end without returning a value"
        raise ReadError(helper.body.end, message, code="type-mismatch")


def returns_in(root: syntax.Statement) -> list[syntax.Return]:
    return [node for node in descendants(root, syntax.Statement) if isinstance(node, syntax.Return)]


def _require_inner_jumps(node: syntax.Statement, allowed: set[str]) -> None:
    if isinstance(node, syntax.Jump) and node.word not in allowed:
        raise ReadError(node.at, f"`{node.word}` cannot leave a helper", code="misplaced")
    if isinstance(node, _LOOPS):
        allowed = allowed | {"break", "continue"}
    elif isinstance(node, syntax.Parallel):
        allowed = allowed | {"yield", "__cpp__"}
    listed = node.statements if isinstance(node, syntax.Block | syntax.Annotated) else ()
    for inner in (*listed, *vars(node).values()):
        if isinstance(inner, syntax.Statement):
            _require_inner_jumps(inner, allowed)


def _always_returns(node: syntax.Statement | None) -> bool:
    match node:
        case syntax.Block(statements=[*_, last]):
            return _always_returns(last)
        case syntax.If():
            return _always_returns(node.then) and _always_returns(node.otherwise)
        case _:
            return isinstance(node, syntax.Return)


def _move_to_tail(block: syntax.Block, depth: int) -> None:
    """What follows `if (c) return a;` becomes its `else`."""
    position = next((n for n, each in enumerate(block.statements) if returns_in(each)), None)
    if position is None:
        return
    if depth > DEEPEST_NESTING:
        raise too_deep(block.at, "a helper's returns")
    statement, *rest = block.statements[position:]
    del block.statements[position + 1 :]
    branches: list[syntax.Block] = []
    if isinstance(statement, syntax.If):
        statement.otherwise = statement.otherwise or syntax.Block(statement.at, [], block.end)
        branches = [statement.then, statement.otherwise]
    elif isinstance(statement, syntax.Block):
        branches = [statement]
    for branch in branches:
        _move_to_tail(branch, depth + 1)
    if isinstance(statement, syntax.Return) or (branches and not rest):
        return
    going_on = [branch for branch in branches if not _always_returns(branch)]
    if not branches or len(going_on) > 1 or any(map(returns_in, going_on)):
        message = (
            "a helper cannot return from inside a loop, a region or nested `if`s that go on; "
            "keep the value in a variable, and return it at the end"
        )
        raise ReadError(returns_in(statement)[0].at, message, code="unsupported")
    for branch in going_on:
        own = [syntax.Block(branch.at, branch.statements, branch.end)] * bool(branch.statements)
        branch.statements = [*own, *rest]
        _move_to_tail(branch, depth + 1)
