"""Loops that a pass recognises as a whole, and their near misses."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .draft import Draft, Size, grouped, listed, plus, times


def idiom(draft: Draft) -> None:
    kind = draft.pick([_extreme, _transposition, _flat_index, _row_sums, _dot_products, _border])
    if not draft.buffers and kind not in (_transposition, _flat_index) and draft.chance(0.85):
        draft.element = draft.pick(["f32", "f64"])
    kind(draft)


@contextmanager
def _each(draft: Draft, *bounds: Size, parallel: float = 0.3) -> Iterator[list[str]]:
    """Nested loops, of which the first may be a region."""
    names = [draft.name("e") for _ in bounds]
    with ExitStack() as bodies:
        for name, bound in zip(names, bounds, strict=True):
            is_region = name == names[0] and draft.chance(parallel)
            header = f"parallel {name} by {bound}" if is_region else f"foreach {name} in [{bound}]"
            bodies.enter_context(draft.body(header))
        yield names


def _extreme(draft: Draft) -> None:
    rows, count, best = draft.size(1, 2), draft.size(3, 12), draft.name("a")
    x, y = draft.parameter([rows, count]), draft.parameter([rows, 2])
    with _each(draft, rows) as (r,):
        draft.line(f"{draft.element} {best} = {draft.pick(['0', '2', f'{x}.at({r}, 0)'])};")
        with _each(draft, count, parallel=0) as (i,):
            value = f"{x}.at({r}, {i})"
            if draft.chance(0.3):
                value, computed = draft.name("a"), draft.pick([f"{value} * 2", f"{value} - {best}"])
                draft.line(f"{draft.element} {value} = {computed};")
            test = f" {draft.pick(['<', '>', '<=', '>='])} ".join(draft.shuffled([value, best]))
            forms = [
                *["if ({0}) {1} = {2};", "{1} = {0} ? {2} : {1};"] * 3,
                *("{1} = {0} ? {1} : {2};", "if ({0}) {1} = {2} + 1;"),
                f"if ({{0}}) {{1}} = {{2}}, {y}.at({r}, 1) = {i};",
            ]
            draft.line(draft.pick(forms).format(test, best, value))
        draft.line(f"{y}.at({r}, 0) = {best};")


def _transposition(draft: Draft) -> None:
    shape = [draft.size(2, 5) for _ in range(draft.pick([2, 2, 3]))]
    first, second = (draft.shuffled(range(len(shape))) for _ in range(2))
    second = first[::-1] if first == second else second
    slack = draft.between(0, 1)
    in_place = draft.chance(0.15)
    if in_place:
        shape = [shape[0]] * len(shape)
    x = draft.parameter([plus(shape[axis], slack) for axis in first])
    y = x if in_place else draft.parameter([shape[axis] for axis in second])
    if draft.chance(0.15):
        shape[-1] = f"__min({shape[-1]}, {draft.integer(2, 0)})"
    with _each(draft, *shape, parallel=0 if in_place else 0.3) as names:
        source = [plus(names[axis], draft.between(0, slack)) for axis in first]
        draft.line(
            f"{y}.at({listed([names[axis] for axis in second])}) = {x}.at({listed(source)});"
        )


def _flat_index(draft: Draft) -> None:
    """One counter, taken apart by divisions."""
    planes, rows, width = draft.between(1, 2), draft.size(2, 3), draft.size(2, 5)
    x, y = (draft.parameter([planes, rows, plus(width, draft.pick([0, 0, 1]))]) for _ in range(2))
    count, threads = times(times(planes, rows), width), draft.pick([1, 1, 4])
    bounds = [count] if threads == 1 else [f"cdiv({count}, {threads})", threads]
    with _each(draft, *bounds) as names:
        i, area = draft.name("n"), f"({times(rows, width)})"
        draft.line(f"int {i} = {' # '.join(names)};")

        def indices() -> str:
            plane = draft.pick([f"{i} / {area}", f"{i} / {width} / {rows}"])
            row = draft.pick([f"{i} / {width} % {rows}", f"{i} % {area} / {width}"])
            return listed([plane, row, f"{i} % {width}"])

        source = draft.pick([indices(), indices(), f"0, {i} % {rows}, {i} / {rows} % {width}"])
        draft.line(f"if ({i} < {count}) {y}.at({indices()}) = {x}.at({source}) + 1;")


def _row_sums(draft: Draft) -> None:
    """Sum a row, then use the sum: mean and layer norm."""
    rows, count, total = draft.size(3, 9), draft.size(2, 6), draft.name("a")
    x = draft.parameter([rows, count])
    y = x if draft.chance(0.2) else draft.parameter([rows, count])
    with _each(draft, rows, parallel=0.4) as (r,):
        row = f"{x}.at({r}, {{}})"
        if draft.chance(0.4):
            future = draft.name("g")
            draft.line(f"{future} = dma.copy {x}.subspan(1, {count}).at({r}, 0) => local;")
            row = f"{future}.data.at(0, {{}})"
        draft.line(f"{draft.element} {total} = 0;")
        for _ in range(draft.between(1, 2)):
            bound = draft.pick([*[count] * 5, f"{r} % {grouped(count)}"])
            with _each(draft, bound, parallel=0) as (i,):
                draft.line(f"{total} += {row.format(i)};")
        with _each(draft, draft.pick([1, count]), parallel=0) as (i,):
            draft.line(f"{y}.at({r}, {i}) = {row.format(i)} - {total};")


def _dot_products(draft: Draft) -> None:
    """A product whose second operand is staged as it lies, and so transposed."""
    m, n, k = draft.size(4, 5), draft.size(8, 9), draft.size(2, 3)
    a, b, y = draft.parameter([m, k]), draft.parameter([n, k]), draft.parameter([m, n])
    tile, total = draft.name("g"), draft.name("a")
    source = draft.pick([b, b, f"{b}.view({n}, {k}).from(1, 0)"])
    is_async = draft.chance(0.3)
    draft.line(f"{tile} = dma.copy{'.async' * is_async} {source} => shared;")
    if is_async:
        draft.line(f"wait {tile};")
    with _each(draft, m, n) as (i, j):
        target = draft.pick([total, f"{y}.at({i}, {j})"])
        draft.line(f"{draft.element} {total} = 0;")
        with _each(draft, k, parallel=0) as (r,):
            draft.line(f"{target} += {a}.at({i}, {r}) * {tile}.data.at({j}, {r});")
        if target == total:
            draft.line(f"{y}.at({i}, {j}) = {total};")


def _border(draft: Draft) -> None:
    """A convolution that tests for its border. The test may also keep a weight in bounds."""
    count, taps = draft.size(8, 12), draft.pick([3, 3, 2])
    x, weights, y = draft.parameter([count]), draft.parameter([taps]), draft.parameter([count])
    with _each(draft, 3, count, parallel=0) as (w, i):
        at = f"{i} + {w} - 1"
        test = f"{at} >= 0 && {at} < {count}" + f" && {w} < {taps}" * (taps < 3)
        value = f"{x}.at({at}) * {weights}.at({w})"
        forms = [
            "if ({0}) {1} += {2};",
            "{1} += {0} ? {2} : 1;",
            "if ({0}) {1} += {2}; else {1} -= 1;",
        ]
        draft.line(draft.pick(forms).format(test, f"{y}.at({i})", value))
