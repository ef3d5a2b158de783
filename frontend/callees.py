"""Which of the file's C++ declarations a `call` can mean, and what holds for all of them."""

from collections.abc import Sequence
from typing import NamedTuple

from . import syntax
from .host_facts import HostDeclaration

_STANDARD_WRITERS = frozenset(
    """
    adjacent_difference copy copy_backward copy_if copy_n exclusive_scan fill fill_n generate
    generate_n inclusive_scan iota iter_swap merge move nth_element partial_sort partial_sum
    partition remove replace reverse reverse_copy rotate shuffle sort stable_sort swap swap_ranges
    transform unique
    """.split()  # noqa: SIM905
)
"""The algorithms that may win over a function of the file, under `using namespace std`."""


class CallSite(NamedTuple):
    """`elements` has the element type of each argument that is a pointer, and None for the rest."""

    callee: str
    caller: syntax.Function
    elements: Sequence[str | None]


class Callee(NamedTuple):
    read_only: frozenset[int] = frozenset()
    host_only: bool = False
    may_throw: bool = True
    is_seen_to_throw: bool = False
    result: str | None = None


def resolve(site: CallSite, file: syntax.File) -> Callee:
    """Where the callee may be a function that the file does not declare, nothing is known."""
    *qualifiers, name = site.callee.split("::")
    function = file.host_functions.get(name)
    if function is None:
        return Callee()
    throws = function.is_seen_to_throw
    candidates = [
        declaration
        for declaration in function.declarations
        if declaration.after < site.caller.ordinal
        and _is_in_reach(declaration, tuple(qualifiers), site.caller.scopes)
    ]
    is_standard = name in _STANDARD_WRITERS and any("std" in d.opened for d in candidates)
    viable = [declaration for declaration in candidates if _accepts(declaration, site)]
    if not viable or name in file.macros or (is_standard and not qualifiers):
        return Callee(is_seen_to_throw=throws)
    results = {declaration.result for declaration in viable}
    return Callee(
        viable[0].read_only.intersection(*(declaration.read_only for declaration in viable)),
        not function.device,
        any(declaration.may_throw for declaration in viable),
        throws,
        results.pop() if len(results) == 1 else None,
    )


def _is_in_reach(
    declaration: HostDeclaration, qualifiers: tuple[str, ...], scopes: tuple[str, ...]
) -> bool:
    scopes = tuple(filter(None, scopes))
    starts = [scopes[:depth] for depth in range(len(scopes) + 1)]
    if qualifiers[:1] == ("",):
        starts, qualifiers = [()], qualifiers[1:]
    own = declaration.scopes
    is_opened = any(
        own[depth:] == qualifiers and own[depth - 1] in declaration.opened
        for depth in range(1, len(own) + 1)
    )
    return is_opened or any(own == start + qualifiers for start in starts)


def _accepts(declaration: HostDeclaration, site: CallSite) -> bool:
    if len(site.elements) not in declaration.arities:
        return False
    pairs = zip(declaration.elements, site.elements, strict=False)
    return all(wanted is None or given is None or wanted == given for wanted, given in pairs)
