"""The LALR stack machine. Unlike lark's own, it can be asked what may come next, and unwound."""

from collections.abc import Callable
from functools import cache
from typing import Any

from .syntax import Node
from .tables import tables
from .token_buffer import TokenBuffer
from .tree import Tree

_STATEMENT = "<statement>"


@cache
def _after_unit_rules(below: int, state: int, kind: str) -> int:
    """The state after a chain of unit reductions, such as an operand's dozen precedence tiers."""
    table, rules, _, _ = tables()
    while (action := table[state].get(kind, 0)) < 0:
        symbol, size, alias, _ = rules[~action]
        if alias or size != 1:
            break
        state = table[below][symbol]
    return state


class Automaton:
    """Three parallel stacks: states, values, and the index of each value's first token."""

    def __init__(self, start: str, tokens: TokenBuffer, tree: Tree) -> None:
        self._table, self._rules, starts, _ = tables()
        self._tokens = tokens.read
        self.tree = tree
        self._states = [starts[start]]
        self.values: list[Any] = [None]
        self.firsts = [0]

    @property
    def actions(self) -> dict[str, int]:
        """The symbols that the current state has an action for."""
        return self._table[self._states[-1]]

    def accepts(self, kind: str) -> bool:
        """Whether a token of this kind may come next."""
        table, states = self._table, self._states
        height = len(states)
        pushed: list[int] = []
        action = self.actions.get(kind)
        while action is not None and action < 0:
            symbol, size, _, _ = self._rules[~action]
            height -= max(size - len(pushed), 0)
            del pushed[max(len(pushed) - size, 0) :]
            pushed.append(table[pushed[-1] if pushed else states[height - 1]][symbol])
            action = table[pushed[-1]].get(kind)
        return action is not None

    def reduce_before(self, kind: str, index: int) -> bool:
        """Reduce with the token at `index` as lookahead. Return whether it can be shifted."""
        table, rules = self._table, self._rules
        states, values, firsts = self._states, self.values, self.firsts
        while (action := table[states[-1]].get(kind)) is not None:
            if action >= 0:
                return True
            symbol, size, alias, picks = rules[~action]
            if alias is None and size == 1:
                states[-1] = _after_unit_rules(states[-2], states[-1], kind)
                continue
            base = len(states) - size
            first = firsts[base] if size else index
            children = [None if pick is None else values[base + pick] for pick in picks]
            if alias is None:
                value = children[0]
            else:
                build: Callable[..., Any] = getattr(self.tree, alias)
                last = self.tree.last = self._tokens[index - 1]
                value = build(self._tokens[first].at, *children)
                if isinstance(value, Node):
                    value.first_token, value.last_token = self._tokens[first], last
            del states[base:], values[base:], firsts[base:]
            self.shift(symbol, value, first)
        return False

    def shift(self, symbol: str, value: object, first: int) -> None:
        self._states.append(self._table[self._states[-1]][symbol])
        self.values.append(value)
        self.firsts.append(first)

    def statement_height(self) -> int | None:
        """The height of the stack under the innermost unfinished statement, if there is one."""
        for height in range(len(self._states), 0, -1):
            if _STATEMENT not in self._table[self._states[height - 1]]:
                continue
            # A loop's header may go on from a place where its body could have started.
            started = self.firsts[height : height + 1]
            if not started or self._tokens[started[0]].kind not in (",", ":", "where"):
                return height
        return None

    def replace_statement(self, height: int, statement: object, first: int) -> None:
        del self._states[height:], self.values[height:], self.firsts[height:]
        self.shift(_STATEMENT, statement, first)
