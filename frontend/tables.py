"""The LALR tables of `grammar.lark`. lark computes them once, and a per-user cache keeps them."""

import marshal
import os
import zlib
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from choreo_dialect.files import replace_file

_START_SYMBOLS = ("function", "orphan")

# The rule's own symbol, its length, its alias, and where its values lie (None for an absent one).
Rule = tuple[str, int, str | None, tuple[int | None, ...]]


class Tables(NamedTuple):
    """`states[s][symbol]` is the next state, or `~r` to reduce by `rules[r]`.

    Nonterminals are written `<name>`. `conflicts` are the (rule, token) pairs resolved as shifts.
    """

    states: list[dict[str, int]]
    rules: list[Rule]
    starts: dict[str, int]
    conflicts: list[tuple[str, str]]


def cache_folder() -> str:
    if folder := os.environ.get("CHOREO_CACHE_DIR"):
        return folder
    return os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "choreo"
    )


@cache
def tables() -> Tables:
    return load_tables(cache_folder())


def load_tables(folder: str) -> Tables:
    with open(os.path.join(os.path.dirname(__file__), "grammar.lark"), "rb") as file:
        grammar = file.read()
    with open(__file__, "rb") as file:
        key = zlib.crc32(grammar + file.read())
    path = os.path.join(folder, f"grammar-{key:08x}-{marshal.version}")
    with suppress(OSError), open(path, "rb") as file:
        checksum, payload = file.read(4), file.read()
        if payload and checksum == _checksum(payload):
            return Tables(*marshal.loads(payload))
    computed = compute_tables(grammar.decode())
    _store(path, marshal.dumps(tuple(computed)))
    return computed


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


def _store(path: str, payload: bytes) -> None:
    with suppress(OSError):  # the cache is optional
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, _checksum(payload) + payload)


def compute_tables(grammar: str) -> Tables:
    # Importing lark takes longer than reading a typical file.
    from lark import Lark
    from lark.common import ParserConf
    from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

    loaded: Any = Lark(grammar, parser=None, lexer="basic", start=list(_START_SYMBOLS))
    terminals, lark_rules = loaded.terminals, loaded.rules
    analyzer: Any = LALR_Analyzer(ParserConf(lark_rules, {}, list(_START_SYMBOLS)))
    analyzer.compute_lalr()

    names: dict[str, str] = {str(t.name): str(t.pattern.value) for t in terminals}
    names |= {str(rule.origin.name): f"<{rule.origin.name}>" for rule in lark_rules}
    numbers = {rule: number for number, rule in enumerate(lark_rules)}
    table = analyzer.parse_table
    states: list[dict[str, int]] = [
        {
            names.setdefault(str(symbol), str(symbol)): target
            if action is Shift
            else ~numbers[target]
            for symbol, (action, target) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    conflicts = {
        (str(rule.origin.name), names[symbol.name])
        for items in analyzer.lr0_itemsets
        for symbol, rules in items.lookaheads.items()
        if symbol in items.transitions
        for rule in rules
    }
    plain_rules = [_plain_rule(rule, names) for rule in lark_rules]
    return Tables(states, plain_rules, dict(table.start_states), sorted(conflicts))


def _plain_rule(rule: Any, names: dict[str, str]) -> Rule:
    expansion: list[Any] = rule.expansion
    symbols = enumerate(expansion)
    picks: list[int | None] = []
    for absent in rule.options.empty_indices or [False] * len(rule.expansion):
        if absent:
            picks.append(None)
            continue
        index, symbol = next(symbols)
        if rule.options.keep_all_tokens or not (symbol.is_term and symbol.filter_out):
            picks.append(index)
    alias = str(rule.alias) if rule.alias else None
    return names[rule.origin.name], len(rule.expansion), alias, tuple(picks)
