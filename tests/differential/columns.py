"""Nests that take one strided column or plane at a time, as programs for scratchpads do."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .callees import call
from .draft import Draft, Size, listed, plus


def columns(draft: Draft) -> None:
    if not draft.buffers and draft.chance(0.7):
        draft.element = draft.pick(["f32", "f32", "f64", "f16"])
    draft.pick([*[_column_work] * 5, _planes, _planes, *[_ordered_sums] * 3, _buffered, _called])(
        draft
    )


@contextmanager
def _nest(draft: Draft, *bounds: Size) -> Iterator[list[str]]:
    """Bounded variables over `bounds`, as loops and regions in any order, perhaps split."""
    names = [draft.name("e") for _ in bounds]
    levels, spelled = list(zip(names, bounds, strict=True)), list(names)
    levels = draft.shuffled(levels) if draft.chance(0.25) else levels
    regions = draft.pick([0, 1, 1, 2, len(levels)])
    if draft.chance(0.4):
        p, at = draft.name("p"), levels.index((names[0], bounds[0]))
        levels[at] = names[0], f"({bounds[0]}) / #{p}"
        levels.insert(0, (p, 2))
        spelled[0] = " # ".join(draft.shuffled([p, names[0]]))
        regions = min(regions, 1)
    with ExitStack() as bodies:
        if shared := levels[:regions]:
            variables, counts = map(listed, zip(*shared, strict=True))
            bodies.enter_context(draft.body(f"parallel {{{variables}}} by [{counts}]"))
        for name, bound in levels[regions:]:
            bodies.enter_context(draft.body(f"foreach {name} in [{bound}]"))
        yield spelled


def _image_shape(draft: Draft) -> list[Size]:
    return [draft.size(2, 3), draft.size(2, 6), draft.size(1, 3), draft.size(2, 4)]


def _load(draft: Draft, view: str) -> str:
    future, is_async = draft.name("g"), draft.chance(0.4)
    draft.line(f"{future} = dma.copy{'.async' * is_async} {view} => local;")
    if is_async:
        draft.line(f"wait {future};")
    return f"{future}.data"


def _column_work(draft: Draft) -> None:
    shape = batch, depth, height, width = _image_shape(draft)
    x = draft.parameter(shape)
    y = x if draft.chance(0.12) else draft.parameter(shape)
    with _nest(draft, batch, height, width) as (b, h, w):
        chunk, element = f"chunkat({b}, _, {h}, {w})", f"at({b}, {{}}, {h}, {w})"
        tile = draft.chance(0.7) and _load(draft, f"{x}.{chunk}")
        read = f"{tile}.at(0, {{}}, 0, 0)" if tile else f"{x}.{element}"
        result = draft.pick([None, draft.name("t"), draft.name("t"), tile or None])
        if result and result != tile:
            draft.line(
                f"local {draft.element} [1, {depth}, 1, 1] {result}{draft.pick(['', ' {1}'])};"
            )
        write = f"{result}.at(0, {{}}, 0, 0)" if result else f"{y}.{element}"
        total, c = draft.name("a"), draft.name("e")
        if draft.chance(0.4):
            draft.line(f"local {draft.element} [1] {total} {{0}};")
            total += ".at(0)"
        else:
            draft.line(f"{draft.element} {total} = {draft.pick(['0', read.format(0)])};")
        each, value = f"foreach {c} in [{depth}]", read.format(c)
        reductions = [
            *[f"{each} {total} += {value};"] * 3,
            f"{each} if ({value} > {total}) {total} = {value};",
            f"if (({draft.pick([b, h, w])}) % 2 == 0) {each} {total} -= {value};",
            f"foreach {c} in [({w}) % ({depth})] {total} += {value};",
        ]
        draft.line(draft.pick(reductions))
        source = read.format(draft.pick([c, c, f"{depth} - 1 - {c}"]))
        draft.line(f"{each} {write.format(c)} = {source} - {draft.pick([total, total, f'({w})'])};")
        for _ in range(draft.pick([0, 0, 1, 4])):  # a tile that is used so often is kept
            draft.line(f"{each} {write.format(c)} += {write.format(draft.pick([0, c]))} / 4;")
        if result:
            draft.line(f"dma.copy {result} => {y}.{chunk};")


def _planes(draft: Draft) -> None:
    """Columns that are only moved, and planes or elements that are transposed."""
    shape = batch, depth, height, width = _image_shape(draft)
    x = draft.parameter(shape)
    if draft.chance(0.3):
        y = draft.parameter(shape)
        with _nest(draft, batch, height, width) as (b, h, w):
            chunk = f"chunkat({b}, _, {h}, {w})"
            source = f"{x}.{chunk}" if draft.chance(0.5) else _load(draft, f"{x}.{chunk}")
            draft.line(f"dma.copy {source} => {y}.{chunk};")
        return
    if draft.chance(0.35):
        y = draft.parameter([batch, height, width, depth])
        with _nest(draft, batch, height, width, depth) as (b, h, w, c):
            ends = [f"{x}.at({b}, {c}, {h}, {w})", f"{y}.at({b}, {h}, {w}, {c})"]
            draft.line("{} = {} + ({});".format(*draft.shuffled(ends), draft.pick([1, c, h])))
        return
    y, plane = draft.parameter([batch, height, width, depth]), draft.name("g")
    with _nest(draft, batch, depth) as (b, c):
        first, last = f"{x}.chunkat({b}, {c}, _, _)", f"{y}.chunkat({b}, _, _, {c})"
        order, source, target = draft.pick(
            [("0, 2, 3, 1", first, last), ("0, 3, 1, 2", last, first)]
        )
        draft.line(f"{plane} = dma.transp<{order}> {source} => local;")
        if draft.chance(0.4):
            draft.line(f"{plane}.data.at(0, 0, 0, 0) += 1;")
        draft.line(f"dma.copy {plane}.data => {target};")


def _ordered_sums(draft: Draft) -> None:
    """Statistics of each channel, and their use."""
    if not draft.buffers and draft.chance(0.8):
        draft.element = draft.pick(["f32", "f64"])
    shape = batch, depth, length = draft.size(1, 2), draft.size(4, 19), draft.size(2, 11)
    x, y = (
        draft.parameter(list(shape)),
        draft.parameter([batch, depth, plus(length, draft.pick([0, 0, 1]))]),
    )
    first, second, b, i = draft.name("a"), draft.name("a"), draft.name("e"), draft.name("e")
    with _nest(draft, depth) as (c,):
        value, output = f"{x}.at({b}, {c}, {i})", f"{y}.at({b}, {c}, {i})"
        each = f"foreach {{{b}, {i}}} in [{batch}, {length}]"
        draft.line(f"{draft.element} {first} = 0, {second} = 1;")
        steps = [
            f"{first} += {value};",
            f"{first} -= {value}, {second} += {value} * {value};",
            f"if ({value} > 0) {first} += {value};",
            f"{{ {output} = {value} + {second}; {first} += {output}; }}",
            f"{second} += {value} - {first};",
            f"{first} = __max({first}, {value}), {second} = __min({value}, {second});",
            f"{{ {first} += {value}; {output} = {first}; }}",
        ]
        for _ in range(draft.between(1, 2)):
            draft.line(f"{each} {draft.pick(steps)}")
        draft.line(f"{each} {output} = {value} * {second} - {first};")


def _buffered(draft: Draft) -> None:
    """The next column is on its way while this one is summed."""
    depth, width, step = draft.size(2, 4), draft.size(1, 5), draft.name("e")
    x, y = draft.parameter([depth, width]), draft.parameter([1, width])
    now, ahead, c = draft.name("g"), draft.name("g"), draft.name("e")

    def fetch(future: str, at: str) -> str:
        return f"{future} = dma.copy.async {x}.chunkat(_, {at}) => local;"

    def use(at: str) -> None:
        draft.line(f"wait {now};")
        draft.line(f"foreach {c} in [{depth}] {y}.at(0, {at}) += {now}.data.at({c}, 0);")
        if draft.chance(0.1):
            draft.line(f"{draft.pick([f'{x}.at(0, {at})', f'{now}.data.at(0, 0)'])} = 3;")

    with draft.body(f"with {step} in [{width}]"):
        draft.line(fetch(now, draft.pick([step, step, step, f"{step}(-1)"])))
        draft.line(f"{ahead} = dma.any;")
        is_guarded = draft.chance(0.5)
        with draft.body(f"foreach {step}" + "(1:)" * (not is_guarded)):
            guard = f"if ({step} + 1 < {width}) " * is_guarded
            draft.line(guard + fetch(ahead, step + " + 1" * is_guarded))
            use(step + " - 1" * (not is_guarded))
            draft.line(f"swap({now}, {ahead});")
        if not is_guarded:
            use(f"{step}(-1)")


def _called(draft: Draft) -> None:
    """Each column goes to C++, which wants it contiguous."""
    shape = batch, depth, height, width = _image_shape(draft)
    x = draft.parameter(shape)
    y = draft.pick([x, *[draft.parameter(shape)] * 3, *[draft.name("t")] * 3])
    if y[0] == "t":
        draft.line(f"{draft.element} [{listed(shape)}] {y} {{0}};")
    with _nest(draft, batch, height, width) as (b, h, w):
        column, result = _load(draft, f"{x}.chunkat({b}, _, {h}, {w})"), draft.name("t")
        draft.line(f"local {draft.element} [1, {depth}, 1, 1] {result};")
        call(draft, column, result, may_write_source=True, is_filled=False)
        draft.line(f"dma.copy {result} => {y}.chunkat({b}, _, {h}, {w});")
    if y[0] == "t":
        draft.line(f"dma.copy {y} => {x};")
