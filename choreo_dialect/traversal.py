"""Walking and editing structured IR. Every region has at most one block."""

from collections.abc import Iterator
from itertools import chain
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue

OpT = TypeVar("OpT", bound=Operation)


def blocks(op: Operation) -> list[Block]:
    if not op.regions:
        return []
    return [block for region in op.regions if (block := region.first_block) is not None]


def walk(root: Operation) -> list[Operation]:
    """`root` and the ops inside it in program order, as a list that editing does not disturb.

    Unlike `Operation.walk`, the cost of an op does not grow with its depth.
    """
    found = [root]
    pending = [block.first_op for block in reversed(blocks(root))]
    while pending:
        op = pending.pop()
        while op is not None:
            found.append(op)
            if op.regions:
                pending.append(op.next_op)
                pending += [block.first_op for block in reversed(blocks(op))]
                break
            op = op._next_op  # pyright: ignore[reportPrivateUsage]  # the property costs a call
    return found


def find(root: Operation, kind: type[OpT] | tuple[type[OpT], ...]) -> list[OpT]:
    return [op for op in walk(root) if isinstance(op, kind)]


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def enclosing(op: Operation, kind: type[OpT] | tuple[type[OpT], ...]) -> OpT | None:
    return next((parent for parent in ancestors(op) if isinstance(parent, kind)), None)


def ancestor_in(block: Block, op: Operation) -> Operation | None:
    """The ancestor of `op`, or `op` itself, that is directly in `block`."""
    return next((other for other in chain([op], ancestors(op)) if other.parent is block), None)


def defining_block(value: SSAValue) -> Block:
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def is_defined_in(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is an argument of one of the blocks of `op`, or defined inside them."""
    parent = defining_block(value).parent_op()
    return parent is not None and (parent is op or op in ancestors(parent))


def users(value: SSAValue) -> list[Operation]:
    return list({use.operation: None for use in value.uses})


def erase(op: Operation) -> None:
    op.detach()
    op.erase()


def replace(op: Operation, value: SSAValue) -> None:
    """Replace an op that has one result."""
    op.results[0].replace_all_uses_with(value)
    erase(op)


def move_before(op: Operation, anchor: Operation) -> None:
    assert anchor.parent is not None
    if op.parent is not None:
        op.detach()
    anchor.parent.insert_op_before(op, anchor)


def move_to_end(op: Operation, block: Block) -> None:
    if op.parent is not None:
        op.detach()
    block.add_op(op)


def inline_before(block: Block, anchor: Operation) -> None:
    for op in list(block.ops):
        move_before(op, anchor)
