"""Statements that compute: staged element-wise loops, reductions, and scalar arithmetic."""

from .draft import INTEGERS, Draft, Index, Shape, listed, plus
from .places import place
from .transfers import named, operation, storage, store


def expression(draft: Draft, operands: list[str]) -> str:
    """Uses every operand. It multiplies by small constants only, so that overflow is rare."""
    result = operands[0]
    for operand in [*operands[1:], *[str(draft.between(1, 3))] * draft.between(0, 1)]:
        form = draft.pick(["{} + {}", "{} - {}", "({}) * 2 + {}", "{1} - ({0})", "__max({}, {})"])
        result = form.format(result, operand)
    return result


def loops_over(draft: Draft, shape: Shape) -> tuple[str, list[str]]:
    """Loops over a shape, in any order, and the variable of each dimension."""
    names = [draft.name("e") for _ in shape]
    axes = draft.shuffled(range(len(shape)))
    header = (
        f"foreach {{{listed([names[a] for a in axes])}}} in [{listed([shape[a] for a in axes])}]"
    )
    return header + draft.pick(["", "", "", " : unroll(2)"]), names


def _poke(draft: Draft, view: str, shape: Shape) -> None:
    draft.line(f"{view}.at({listed([0] * len(shape))}) = {draft.between(0, 9)};")


def staged(draft: Draft) -> None:
    """Stage in, compute, stage out, with the hazards that make a copy necessary."""
    shape = draft.shape()
    inputs, sources, waits = [], [], []
    for _ in range(draft.between(1, 2)):
        op, source_shape = "copy", shape
        if len(shape) == 2 and draft.chance(0.2):
            op, source_shape = "transp<1, 0>", shape[::-1]
        own = draft.chance(0.4)
        source = place(draft, source_shape, own=own, by_dma=not own)
        where = storage(draft)
        if own:
            source = named(draft, source)
            sources += [source] if op == "copy" else []
            where = draft.pick([where, "shared"])  # private, since its source depends on the thread
        future, is_async = draft.name("g"), draft.chance(0.4)
        draft.line(f"{future} = dma.{op}{'.async' * is_async} {source} => {where};")
        inputs.append(f"{future}.data")
        waits += [future] if is_async else []
    if waits:
        draft.line(f"wait {listed(waits)};")
    if draft.chance(0.3):
        _poke(draft, draft.pick([*sources, *inputs]), shape)
    in_place = sources and draft.chance(0.4)
    output = sources[0] if in_place else place(draft, shape, own=True, by_dma=True)
    result, assignment = draft.name("t"), "="
    if draft.chance(0.2):
        result = inputs[0]
    else:
        fill = draft.pick(["", "", " {0}", " {2}"])
        assignment = draft.pick(["=", "+="]) if fill else "="
        draft.line(f"{storage(draft)} {draft.element} [{listed(shape)}] {result}{fill};")
    header, names = loops_over(draft, shape)
    reads = [f"{view}.at({listed(_read_indices(draft, names))})" for view in inputs]
    if sources and draft.chance(0.2):
        reads.append(f"{sources[0]}.at({listed(_read_indices(draft, names))})")
    draft.line(f"{header} {result}.at({listed(names)}) {assignment} {expression(draft, reads)};")
    if sources and draft.chance(0.2):
        _poke(draft, sources[0], shape)
    draft.line(f"dma.copy {result} => {output};")
    if draft.chance(0.15):
        store(draft, draft.pick([result, *inputs]), shape)


def _with_one_changed(draft: Draft, names: list[str], forms: list[str]) -> list[str]:
    changed = draft.pick(names)
    return [draft.pick(forms).format(name) if name == changed else name for name in names]


def inside(draft: Draft, names: list[str]) -> list[str]:
    """Indices that stay in the ranges of these variables."""
    if draft.chance(0.3):
        return _with_one_changed(draft, names, ["#{0} - 1 - {0}", "({0} + 1) % #{0}", "0"])
    return names


def _read_indices(draft: Draft, names: list[str]) -> list[str]:
    if draft.seeds("out-of-bounds", 0.12):
        return _with_one_changed(draft, names, ["{} + 1", "{} - 1"])
    return inside(draft, names)


def streamed(draft: Draft) -> None:
    """The loop that `--pipeline` is for: load, compute, store, any number of times."""
    k, shape, total = draft.name("k"), draft.shape(2), draft.name("a")
    wants_fault, draft.wants_fault = draft.wants_fault, False  # the loop may not reach it
    count = draft.between(2, 3 if draft.indices else 5)
    if draft.is_symbolic and not draft.indices:
        count = draft.integer(count, draft.between(0, 3))
    header = f"foreach {k} in [{count}]"
    if draft.chance(0.2):
        header = f"with {k} in [{count}] foreach {k}({draft.pick(['1:', '::2', '1::2', ':-1'])})"
    op, made = operation(draft, shape)
    destination, has_total = storage(draft), draft.chance(0.4)
    if draft.chance(0.3):
        destination = draft.name("t")
        draft.line(f"local {draft.element} [{listed(made)}] {destination};")
    if has_total:
        draft.line(f"{draft.element} {total} = 0;")
    with draft.body(header, Index(k, count)):
        tile, is_async = draft.name("g"), draft.chance(0.3)
        source = place(draft, shape, by_dma=True)
        draft.line(f"{tile} = dma.{op}{'.async' * is_async} {source} => {destination};")
        operands = [f"{tile}.data"]
        if draft.chance(0.3):
            operands.append(f"{draft.name('g')}.data")
            source = place(draft, made, by_dma=True)
            draft.line(f"{operands[1].removesuffix('.data')} = dma.copy {source} => local;")
        if is_async:
            draft.line(f"wait {tile};")
        header, names = loops_over(draft, made)
        value = expression(draft, [f"{view}.at({listed(names)})" for view in operands])
        draft.line(
            f"{header} {total if has_total else f'{tile}.data.at({listed(names)})'} += {value};"
        )
        if draft.chance(0.1):
            draft.line(f"if ({k} == 1) continue;")
        if not has_total:
            draft.line(f"dma.copy {tile}.data => {place(draft, made, own=True)};")
    draft.wants_fault = wants_fault
    if has_total:
        draft.line(f"{named(draft, place(draft, [1], own=True))}.at(0) = {total};")


def stencil(draft: Draft) -> None:
    """A loop nest that carries values in memory, so that its order matters."""
    shape = [draft.size(2, 4), draft.size(2, 4)]
    view, i, j = named(draft, place(draft, shape, own=True)), draft.name("i"), draft.name("j")
    row, column = draft.pick([(-1, 1), (-1, 0), (0, -1), (1, -1), (1, 1)])
    ranges = {-1: "(1:)", 0: "", 1: "(:-1)"}
    loops = [i + ranges[row], j + ranges[column]]
    if draft.seeds("out-of-bounds", 0.4):
        loops = [i, j]
    read = f"{view}.at({plus(i, row)}, {plus(j, column)})"
    with draft.body(f"with {{{i}, {j}}} in [{listed(shape)}]"):
        value = expression(draft, [read])
        draft.line(f"foreach {listed(draft.shuffled(loops))} {view}.at({i}, {j}) = {value};")


def product(draft: Draft) -> None:
    """A matrix product, accumulated over tiles of its inner dimension."""
    m, n, k, tiles = (draft.size(1, 3 if not draft.indices else 2) for _ in range(4))
    total, t, a, b = draft.name("t"), draft.name("k"), draft.name("g"), draft.name("g")
    draft.line(f"local {draft.element} [{m}, {n}] {total} {{0}};")
    with draft.body(f"foreach {t} in [{tiles}]", Index(t, tiles)):
        draft.line(f"{a} = dma.copy {place(draft, [m, k], by_dma=True)} => local;")
        draft.line(f"{b} = dma.copy {place(draft, [k, n], by_dma=True)} => local;")
        header, (i, j, r) = loops_over(draft, [m, n, k])
        draft.line(
            f"{header} {total}.at({i}, {j}) += {a}.data.at({i}, {r}) * {b}.data.at({r}, {j});"
        )
    store(draft, total, [m, n])


def reduction(draft: Draft) -> None:
    shape = draft.shape(2)
    view = place(draft, shape)
    if draft.chance(0.5):
        op, shape = operation(draft, shape)
        future = draft.name("g")
        draft.line(f"{future} = dma.{op} {view} => {storage(draft)};")
        view = f"{future}.data"
    else:
        view = named(draft, view)
    total, type = draft.name("a"), draft.pick([draft.element, "f32", "f64"])
    draft.line(f"{type} {total} = {draft.between(0, 3)};")
    header, names = loops_over(draft, shape)
    if draft.chance(0.3) and type in (*INTEGERS, "f32", "f64") and "unroll" not in header:
        header += f" : vectorize({names[-1]}, 4)"
        draft.may_reorder_sums = True
    with draft.body(header):
        value = f"{view}.at({listed(_read_indices(draft, names))})"
        if draft.chance(0.3):
            exits = ["continue" if draft.fault else "break", "continue"]  # a fault must be reached
            draft.line(f"if ({value} > 30) {draft.pick(exits)};")
        update = draft.pick(["{0} += {1};", "{0} += {1};", "{0} = __max({0}, {1});", "{0} -= {1};"])
        draft.line(update.format(total, value))
    if not draft.parallel_indices and draft.chance(0.3):
        draft.line(f'println("sum ", {total}, " of ", {view}.span);')
    result = named(draft, place(draft, [1], own=True))
    draft.line(f"{result}.at(0) = {total if type == draft.element else f'__to<s64>({total})'};")


def gather(draft: Draft) -> None:
    """Indices that are read from memory."""
    count, size = draft.size(1, 4), draft.size(1, 5)
    table, keys = named(draft, place(draft, [size])), draft.parameter([count], element="u8")
    result, i = named(draft, place(draft, [count], own=True)), draft.name("i")
    key = f"{keys}.at({i}) % {table}.span(0)"
    if draft.seeds("out-of-bounds", 0.5):
        key += f" + {table}.span(0)"
    draft.line(f"foreach {i} in [{count}] {result}.at({i}) = {table}.at({key});")


def _integer(draft: Draft, operands: list[str], depth: int) -> str:
    """At depth 2 no signed type overflows."""
    if depth == 0:
        return draft.pick([*operands, *operands, str(draft.between(0, 9)), "(-7)", "5u"])
    a, b = (_integer(draft, operands, depth - 1) for _ in range(2))
    divisor = draft.pick([2, 3, 4, -3])
    return draft.pick(
        [
            *(f"({a} {operator} {b})" for operator in ("+", "-", "*", "&", "|", "^", "<", "==")),
            *(f"({a} {operator} {divisor})" for operator in "/%/%"),
            *(f"{function}({a}, {b})" for function in ("__min", "__max")),
            f"({a} >> 1)",
            f"(-{a})",
            f"({a} > 3 ? {b} : 2)",
            f"({a} != 0 && {b} > 1)",
            f"__to<{draft.pick(['u8', 's8', 'u64', 's64'])}>({a})",
        ]
    )


def arithmetic(draft: Draft) -> None:
    """C++'s integer rules, on assignable scalars in a `while` loop."""
    data = draft.parameter([3], element=draft.pick(INTEGERS))
    result = named(draft, place(draft, [3], own=True))
    n, carried = draft.name("c"), draft.name("a")
    operands = [n, carried, f"{data}.at({n})", *(index.name for index in draft.indices)]
    draft.line(f"mutable int {n} = 0;")
    draft.line(f"s8 {carried} = {draft.between(-5, 5)};")
    with draft.body(f"while ({n} < 3)"):
        if draft.chance(0.5):
            draft.line(f"if ({_integer(draft, operands, 1)} > 2) {carried} += {n} + 1;")
        value = _integer(draft, operands, 2)
        if draft.seeds("invalid-value", 0.5):
            value = f"{value} / ({n} - 1)"
        draft.line(f"{result}.at({n}) = {value} % 100;")
        draft.line(draft.pick([f"{n}++;", f"{n} += 1;"]))
