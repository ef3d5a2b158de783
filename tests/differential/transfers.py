"""Statements that move data: chains of DMAs, and pipelines of futures."""

from .draft import Draft, Index, Shape, listed, plus, times
from .places import place


def storage(draft: Draft) -> str:
    """For a buffer that each instance has to itself."""
    return "local" if draft.parallel_indices else draft.pick(["local", "shared", "global"])


def operation(draft: Draft, shape: Shape) -> tuple[str, Shape]:
    """A DMA operation, and the shape that it makes of `shape`."""
    kind = draft.pick(["copy", "copy", "transp", "pad"])
    if kind == "transp":
        order = draft.shuffled(range(len(shape)))
        return f"transp<{listed(order)}>", [shape[axis] for axis in order]
    if kind == "pad":
        most = 2 if len(shape) < 3 and len(draft.indices) < 2 else 1
        low, high = ([draft.size(0, most) for _ in shape] for _ in range(2))
        gaps = [draft.pick([0, 0, 0, 1]) for _ in shape]
        amounts = listed([f"{{{listed(a)}}}" for a in (low, high, gaps)])
        axes = zip(shape, low, high, gaps, strict=True)
        padded = [plus(plus(times(d, gap + 1), plus(a, b)), -gap) for d, a, b, gap in axes]
        return f"pad<{amounts}, {draft.between(0, 9)}>", padded
    return "copy", shape


def store(draft: Draft, view: str, shape: Shape) -> None:
    """Make a view's elements part of what the test compares."""
    draft.line(f"dma.copy {view} => {place(draft, shape, own=True, by_dma=True)};")


def named(draft: Draft, view: str) -> str:
    name = draft.name("v")
    draft.line(f"{name} = {view};")
    return name


def chain(draft: Draft) -> None:
    """From a parameter through up to two buffers to another parameter."""
    shape = draft.shape()
    source = place(draft, shape, by_dma=True)
    for left in reversed(range(draft.between(1, 3 - draft.is_small))):
        op, shape = operation(draft, shape)
        is_async, has_zfill = draft.chance(0.4), draft.chance(0.2)
        if has_zfill:
            shape = [plus(size, draft.between(0, 1)) for size in shape]
        mismatched = not has_zfill and draft.seeds("shape-mismatch", 0.06)
        if mismatched:
            shape = [plus(shape[0], 1), *shape[1:]]
        if not left:
            destination = place(draft, shape, own=True, by_dma=True)
        elif has_zfill or mismatched or draft.chance(0.3):
            destination = draft.name("t")
            draft.line(f"{storage(draft)} {draft.element} [{listed(shape)}] {destination};")
        else:
            destination = storage(draft)
        future = draft.name("g")
        flags = ".async" * is_async + ".zfill" * has_zfill
        draft.line(f"{future} = dma.{op}{flags} {source} => {destination};")
        if is_async and not left and draft.seeds("missing-wait"):
            return
        if is_async or draft.seeds("wait-on-sync", 0.04):
            draft.line(f"wait {future};")
        if is_async and draft.seeds("double-wait", 0.1):
            draft.line(f"wait {future};")
        source = draft.pick([future, f"{future}.data"])


def in_flight(draft: Draft) -> None:
    """Work on other parts of the same buffers while a copy is in flight."""
    shape = draft.shape(2)
    double = [times(shape[0], 2), *shape[1:]]
    buffer, source = draft.name("t"), named(draft, place(draft, double, own=True))
    draft.line(f"{storage(draft)} {draft.element} [{listed(double)}] {buffer} {{3}};")
    rest = [0] * (len(shape) - 1)

    def half(view: str, which: int) -> str:
        return f"{view}.chunk({listed([2, *['_'] * len(rest)])}).at({listed([which, *rest])})"

    future, zeros = draft.name("g"), listed([0, *rest])
    draft.line(f"{future} = dma.copy.async {half(source, 0)} => {half(buffer, 0)};")
    read = half(buffer, 0 if draft.seeds("use-before-wait") else 1)
    written = half(source, 0 if draft.seeds("source-clobbered") else 1)
    if draft.chance(0.5):
        draft.line(f"dma.copy {read} => {written};")
    else:
        draft.line(f"{written}.at({zeros}) = {read}.at({zeros});")
    draft.line(f"wait {future};")
    store(draft, buffer, double)


def shift(draft: Draft) -> None:
    """Copy within one buffer: directly between disjoint parts, or through another buffer."""
    size, distance = draft.between(2, 5), draft.between(1, 6)
    view = named(draft, place(draft, [size + distance], own=True, is_cut=True))
    a, b = draft.shuffled([f"{view}.view({size}).from({start})" for start in (0, distance)])
    if distance >= size or draft.seeds("dma-overlap", 0.6):
        draft.line(f"dma.copy {a} => {b};")
    else:
        future = draft.name("g")
        draft.line(f"{future} = dma.copy {a} => {storage(draft)};")
        draft.line(f"dma.copy {future}.data => {b};")


def after(draft: Draft) -> None:
    shape = draft.shape(2)
    source, futures = place(draft, shape, by_dma=True), []
    for left in reversed(range(draft.between(2, 3))):
        op, shape = operation(draft, shape)
        destination = storage(draft) if left else place(draft, shape, own=True, by_dma=True)
        is_async = bool(left) or draft.chance(0.6)
        order = f" after {futures[-1]}" if futures else ""
        late = ""
        if futures and draft.seeds("use-before-wait", 0.2):
            order, late = "", f"wait {futures[-1]};"
        futures.append(draft.name("g"))
        draft.line(
            f"{futures[-1]} = dma.{op}{'.async' * is_async} {source} => {destination}{order};"
        )
        if late:
            draft.line(late)
        source = f"{futures[-1]}.data"
    if is_async:
        draft.line(f"wait {futures[-1]};")


def _stream(draft: Draft, shape: Shape, count: int | str) -> tuple[str, str]:
    """A view of `count` tiles, with `{}` for a tile's number, and a loop variable's name."""
    whole = named(draft, place(draft, [times(shape[0], count), *shape[1:]]))
    at = listed(["{}", *[0] * (len(shape) - 1)])
    return f"{whole}.subspan({listed(shape)}).at({at})", draft.name("k")


def rotation(draft: Draft) -> None:
    """Two or three futures that prefetch ahead of a loop, of as few as one iteration."""
    shape, count, depth = draft.shape(2), draft.size(1, 4), draft.pick([2, 2, 3])
    tile, k = _stream(draft, shape, count)
    op, made = operation(draft, shape)
    where, futures = storage(draft), [draft.name("g") for _ in range(depth)]
    for n, future in enumerate(futures):
        load = f"{future} = dma.{op}.async {tile.format(n)} => {where};"
        guarded = n or isinstance(count, str)  # the loop that waits may not run at all
        if guarded or draft.chance(0.5):
            draft.line(f"{future} = dma.any;")
        if n < depth - 1:
            draft.line(f"if ({n} < {count}) {load}" if guarded else load)
    with draft.body(f"foreach {k} in [{count}]", Index(k, count)):
        ahead = f"{k} + {depth - 1}"
        load = f"{futures[-1]} = dma.{op}.async {tile.format(ahead)} => {where};"
        draft.line(f"if ({ahead} < #{k}) {load}")
        early = draft.seeds("use-before-wait", 0.3)
        if early:
            store(draft, f"{futures[0]}.data", made)
        draft.line(f"wait {futures[0]};")
        if not early:
            store(draft, f"{futures[0]}.data", made)
        draft.line(f"{'swap' if depth == 2 else 'rotate'}({listed(futures)});")


def ping_pong(draft: Draft) -> None:
    """Double buffering by number: `select`, or an array of buffers."""
    shape, count = draft.shape(2), draft.size(1, 4)
    tile, k = _stream(draft, shape, count)
    a, b, future = draft.name("t"), draft.name("t"), draft.name("g")
    declaration = f"{storage(draft)} {draft.element} [{listed(shape)}]"
    if draft.chance(0.5):
        draft.line(f"{declaration} {a}[2];")
        buffer = f"{a}[{{}}]"
    else:
        draft.line(f"{declaration} {a}, {b};")
        buffer = f"select({{}}, {a}, {b})"
    draft.line(f"dma.copy {tile.format(0)} => {buffer.format(0)};")
    with draft.body(f"foreach {k} in [{count}]", Index(k, count)):
        draft.line(f"{future} = dma.any;")
        load = f"dma.copy.async {tile.format(f'{k} + 1')} => {buffer.format(f'({k} + 1) % 2')}"
        draft.line(f"if ({k} + 1 < #{k}) {future} = {load};")
        current = f"{k} % 2 + 2" if draft.seeds("out-of-bounds") else f"{k} % 2"
        store(draft, buffer.format(current), shape)
        draft.line(f"wait {future};")


def chosen_future(draft: Draft) -> None:
    """A future that branches assign, or that `select` names."""
    shape, where = draft.shape(2), storage(draft)
    a, b, flag = draft.name("g"), draft.name("g"), draft.integer(1, 0)
    first = f"dma.copy.async {place(draft, shape)} => {where};"
    test = "!=" if draft.fault else "=="  # the main call must take the branch with the fault
    second = f"dma.copy.async {place(draft, shape)} => {where};"
    if draft.chance(0.5):
        draft.line(f"{a} = {first}")
        draft.line(f"{b} = {second}")
        for which in (f"({flag} > 0 ? 1 : 0)", f"({flag} > 0 ? 0 : 1)"):
            draft.line(f"wait select({which}, {a}, {b});")
            store(draft, f"select({which}, {a}, {b}).data", shape)
        return
    draft.line(f"{a} = dma.any;")
    if draft.seeds("empty-future", 0.6):
        draft.line(f"if ({flag} == 0) {a} = {first}")
    else:
        draft.line(f"if ({flag} {test} 0) {a} = {first} else {a} = {second}")
    draft.line(f"wait {a};")
    store(draft, f"{a}.data", shape)


def ragged(draft: Draft) -> None:
    """The usual tiling of a whole buffer, whose extents the tiles do not divide."""
    tile = [draft.between(2, 4) for _ in range(draft.between(1, 2))]
    shape = [draft.size(1, 9 // len(tile) + 1) for _ in tile]
    extents = [draft.name("N") if draft.is_symbolic else str(size) for size in shape]
    x, y = (draft.parameter(shape, declared=extents) for _ in range(2))
    t, future = draft.name("i"), draft.name("g")
    counts = listed([f"cdiv({n}, {size})" for n, size in zip(extents, tile, strict=True)])
    header = draft.pick([f"foreach {t} in [{counts}]", f"parallel {t} by [{counts}]"])
    with draft.body(header):
        view = f".subspan({listed(tile)}).at({t})"
        draft.line(f"{future} = dma.copy.async {x}{view} => local;")
        draft.line(f"wait {future};")
        if draft.chance(0.7):
            e = draft.name("e")
            draft.line(f"foreach {e} in [{future}.span] {future}.data.at({e}) += 1;")
        draft.line(f"dma.copy {future}.data => {y}{view};")


def large_buffers(draft: Draft) -> None:
    """Buffers too large for the stack, whose lives overlap in part: work for the planner."""
    size, live = draft.between(1, 4), []
    length = 4200 * 8 // int(draft.element.lstrip("bfsu"))
    for _ in range(draft.between(2, 3)):
        buffer = draft.name("t")
        draft.line(f"local {draft.element} [{length}] {buffer};")
        live.append(f"{buffer}.view({size}).from({draft.pick([0, 0, length - size])})")
        draft.line(f"dma.copy {place(draft, [size], by_dma=True)} => {live[-1]};")
        if draft.chance(0.3):
            store(draft, live.pop(0), [size])
    for view in live:
        store(draft, view, [size])
