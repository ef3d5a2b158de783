"""Shifts, and arithmetic on values at the limits of their types, as data and as indices."""

from .draft import INTEGERS, LIMITS, Draft
from .places import place
from .transfers import named

_SHIFTS = (0, 1, 7, 8, 16, 24, 30, 31)


def _expression(draft: Draft, operands: list[str], depth: int) -> str:
    if depth == 0:
        constant = draft.pick(["1", "3", "255", "65536", "2147483647", "(-2147483647 - 1)"])
        return draft.pick([*operands * 3, constant])
    a, b = (_expression(draft, operands, draft.between(0, depth - 1)) for _ in range(2))
    shift = draft.pick(_SHIFTS)
    return draft.pick(
        [
            *(f"({a} {operator} {b})" for operator in "++--**&^"),
            *(f"({a} << {shift})", f"({a} >> {shift})", f"({a} << ({b} & 31))"),
            *[f"(({a} << {shift}) >> {shift})"] * 2,
            *(f"({a} {operator} {draft.pick([2, 3, -3, 64])})" for operator in "/%"),
            *(f"{function}({a}, {b})" for function in ("__min", "__max")),
            *(f"(-{a})", f"(~{a})", f"__fabs({a})", f"cdiv({a}, 4)", f"__alignup({a}, 8)"),
            f"({a} < {b} ? {a} : 1)",
            f"__to<{draft.pick(['u8', 's8', 's16', 's32', 'u32', 's64'])}>({a})",
        ]
    )


def _operands(draft: Draft, i: str) -> list[str]:
    data = draft.parameter([3], element=draft.pick(["u8", "s32", "s32", *INTEGERS]), extreme=True)
    wild = [draft.wild(draft.between(0, 3), LIMITS) for _ in range(draft.between(1, 2))]
    return [f"{data}.at({i})", i, *wild]


def _output(draft: Draft) -> str:
    """Three integers that are this instance's own."""
    counts = [index.bound for index in draft.parallel_indices]
    result = draft.parameter([*counts, 3], element=draft.pick(["s32", "s64"]))
    return f"{result}.at({''.join(f'{index.name}, ' for index in draft.parallel_indices)}{{}})"


def wrapping(draft: Draft) -> None:
    """Results that are stored, compared with a counter, or summed."""
    i, k, j = draft.name("i"), draft.name("k"), draft.name("j")
    operands, output = _operands(draft, i), _output(draft)
    with draft.body(f"foreach {i} in [3]"):
        draft.line(f"{k} = {_expression(draft, operands, 2)};")
        draft.line(f"mutable int {(total := draft.name('a'))} = 0;")
        update = draft.pick([f"if ({j} < {k}) {total}++", f"{total} += {k}", f"{total} -= {j}"])
        draft.line(f"foreach {j} in [{draft.pick([4, 20])}] {update};")
        draft.line(f"{output.format(i)} = {draft.pick([k, total, total])};")


def division(draft: Draft) -> None:
    i = draft.name("i")
    operands, output = _operands(draft, i), _output(draft)
    divisor = draft.wild(draft.pick([-1, 2, 3]), [-1, -1, 0, *LIMITS])
    dividend = draft.pick([draft.wild(7, [-(2**31)] * 3 + [5]), *operands])
    form = draft.pick(["{} / {}", "{} % {}", "cdiv({}, {})"])
    divisor = divisor if dividend != operands[0] else f"__to<s64>({divisor}) * 2"
    draft.line(f"foreach {i} in [3] {output.format(i)} = {form.format(dividend, divisor)};")


def guarded_index(draft: Draft) -> None:
    """An index that may be anything, under a guard that may or may not be enough."""
    size = draft.size(2, 6)
    table, result = named(draft, place(draft, [size])), named(draft, place(draft, [3], own=True))
    i, k = draft.name("i"), draft.name("k")
    operands = _operands(draft, i)
    a, b = operands[-1], draft.pick(operands[1:])
    is_counted = draft.chance(0.25)
    if is_counted:
        draft.line(f"mutable int {k} = {a};")
    with draft.body(f"foreach {i} in [3]"):
        # Where no argument is at a limit, the parts of these are not negative.
        natural = draft.pick([f"{a} + {b}", f"{a} * {b} + {i}", f"{a} * {b} * {a}", f"{a} << 1"])
        if is_counted:
            guard = f"{a} >= 0 && {b} >= 0 && {k} < {size}"
        elif draft.chance(0.5):
            k, guard = natural, f"{a} >= 0 && {b} >= 0 && ({natural}) < {size}"
        else:
            draft.line(f"int {k} = {_expression(draft, operands, 2)};")
            guard = f"{k} >= 0 && {k} < {size}"
        draft.line(f"if ({guard}) {result}.at({i}) = {table}.at({k});")
        if is_counted:
            draft.line(f"{k} += {b};")


def byte_lookup(draft: Draft) -> None:
    """A byte indexes a table. With its sign extended, it is only right where it is small."""
    keys, i = draft.parameter([3], element="u8", extreme=True), draft.name("i")
    table, shift = draft.parameter([256], element="u8"), draft.pick([8, 24, 24])
    key = f"({keys}.at({i}) << {shift}) >> {shift}"
    draft.line(f"foreach {i} in [3] {_output(draft).format(i)} = {table}.at({key});")
