"""Stencils with every kind of border, resamplers, and rows of 16-bit floats."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .draft import Draft, Size, listed


def image(draft: Draft) -> None:
    draft.pick([*[_stencil] * 3, _resampler, _resampler, _half_floats])(draft)


@contextmanager
def _pixels(draft: Draft, *bounds: Size) -> Iterator[list[str]]:
    names, shared = [draft.name("e") for _ in bounds], draft.between(0, 2)
    with ExitStack() as bodies:
        for keyword, part in (("parallel", slice(shared)), ("foreach", slice(shared, None))):
            if names[part]:
                over = f"{'by' if keyword == 'parallel' else 'in'} [{listed(bounds[part])}]"
                bodies.enter_context(draft.body(f"{keyword} {{{listed(names[part])}}} {over}"))
        yield names


def _bordered(draft: Draft, at: str, extent: Size) -> tuple[str, str]:
    """An index near `at` that is inside the extent, provided that the condition holds."""
    index, n = draft.name("a"), f"({extent})"
    forms = [
        f"int {index} = __min(__max({at}, 0), {n} - 1);",
        f"int {index} = __max(0, __min({n} - 1, {at}));",
        f"int {index} = {at} < 0 ? 0 : {at} >= {n} ? {n} - 1 : {at};",
        f"int {index} = __min(__fabs({at}), {n} - 1);",
        f"int {index} = ({at} + {n} * {draft.pick([1, 1, 3])}) % {n};",
        f"s32 {index} = {at}; if ({index} < 0) {index} = 0; if ({index} >= {n}) {index} = {n} - 1;",
    ]
    if draft.chance(0.7):
        draft.line(draft.pick(forms))
        return index, "true"
    draft.line(f"int {index} = {at};")
    return index, f"{index} >= 0 && {index} {draft.pick(['<', '<', '+ 1 <'])} {n}"


def _stencil(draft: Draft) -> None:
    height, width, step = draft.size(1, 2), draft.size(6, 17), draft.pick([1, 1, 1, 2])
    channels = draft.pick([[], [], [2]])
    x = draft.parameter([height, draft.pick([width, width, draft.size(3, 30)]), *channels])
    y = x if draft.chance(0.08) else draft.parameter([height, width, *channels])
    extent, total = draft.buffers[-1 if y == x else -2].shape[1], draft.name("a")
    reach, taps = (
        draft.pick([1, 1, draft.integer(1, 0)]),
        draft.pick([1, 2, 3, 3, draft.size(2, 3)]),
    )
    with ExitStack() as bodies:
        if y == x:
            v, u, *c = names = [draft.name("e") for _ in range(2 + len(channels))]
            bounds = listed([height, extent, *channels])
            bodies.enter_context(draft.body(f"foreach {{{listed(names)}}} in [{bounds}]"))
        else:
            v, u, *c = bodies.enter_context(_pixels(draft, height, width, *channels))
        draft.line(f"{draft.element} {total} = {draft.pick(['0', f'{u} == 0 ? 2 : 1'])};")
        with draft.body(f"foreach {(tap := draft.name('e'))} in [{taps}]"):
            offset = draft.pick([f"+ {tap} - {reach}", f"- {tap} + {reach}"])
            column, inside = _bordered(draft, f"({u} * {step} {offset})", extent)
            row, within = (v, "true")
            if draft.chance(0.3):
                row, within = _bordered(draft, f"({v} + {tap} - 1)", height)
            value, test = f"{x}.at({listed([row, column, *c])})", f"{within} && {inside}"
            forms = [f"if ({test}) {total} += {value};", f"{total} += {test} ? {value} : 1;"]
            draft.line(draft.pick([*forms, f"if ({test}) {total} = __max({total}, {value});"]))
        draft.line(f"{y}.at({listed([v, u, *c])}) = {total};")


def _resampler(draft: Draft) -> None:
    height, old, new = draft.size(3, 5), draft.size(3, 40), draft.size(3, 19)
    channels = draft.pick([[], [], [2]])
    x, y = (draft.parameter([height, width, *channels]) for width in (old, new))
    with _pixels(draft, height, new, *channels) as (v, u, *c):
        place, near, far = (draft.name("a") for _ in range(3))
        shift = draft.pick(["0.5f", "0.5f", v])
        draft.line(f"f32 {place} = ({u} + {shift}) * ({old}) / ({new});")
        firsts = [f"__to<s32>({place})", f"{u} * ({old}) / ({new})", f"{u} / 2"]
        draft.line(f"s32 {near} = __min(__max({draft.pick(firsts)}, 0), {old} - 1);")
        draft.line(
            f"s32 {far} = {draft.pick([f'__min({near} + 1, {old} - 1)', f'{old} - 1 - {near}'])};"
        )
        a, b = (f"{x}.at({listed([v, at, *c])})" for at in (near, far))
        values = [a, f"{a} / 2 + {b} / 2", f"{place} - {near} < 0.5f ? {a} : {b}"]
        guard = f"if ({v} != 1) " * draft.chance(0.15)
        draft.line(f"{guard}{y}.at({listed([v, u, *c])}) = {draft.pick(values)};")


def _half_floats(draft: Draft) -> None:
    count = draft.pick([draft.size(3, 20), draft.size(3, 20), 70])
    x, y = (draft.parameter([2, count], element=draft.pick(["f16", "bf16"])) for _ in range(2))
    with _pixels(draft, 2, count) as (v, u):
        a, b = f"{x}.at({v}, {u})", f"{y}.at({v}, {u})"
        steps = [
            f"{b} = {a} * 3;",
            f"{b} += {a};",
            f"{a} = {b} - 1;",
            f"if ({a} > 0) {b} = {a} / 3;",
        ]
        for _ in range(draft.between(1, 3)):
            draft.line(draft.pick(steps))
