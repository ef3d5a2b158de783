"""Loops that a guarded check or an exception ends early, and calls that only seem harmless."""

from .callees import THROWERS
from .draft import Draft, plus
from .transfers import storage


def guarded_loads(draft: Draft) -> None:
    """The rows that a loop loads only exist because of a test above the load."""
    rows, width = draft.size(2, 4), draft.pick([2, 3, 16])
    source, total = draft.parameter([rows, width]), draft.parameter([width])
    k, tile, e = draft.name("k"), draft.name("g"), draft.name("e")
    count, limit = draft.wild(2, [0, 1, 3, 5, 9]), f"{source}.span(0)"
    check = f'assert({k} < {limit}, "too few rows");'
    if draft.chance(0.7):  # output before an assertion keeps it in its loop
        check = f'{{ if ({k} >= {limit}) println("no row ", {k}); {check} }}'
    with draft.body(f"foreach {k} in [{count}]"):
        draft.line(
            draft.pick(
                [
                    *(check, f"{{ {check} }}"),
                    f"if ({k} >= {limit}) {draft.pick(['break', 'continue'])};",
                    *(f"if ({k} >= {limit}) {{ {check} }}", f"if ({k} > 1) {check}"),
                    f"if ({k} < {limit}) {total}.at(0) += 1; else {check}",
                    f"foreach {draft.name('j')} in [2] {check}",
                ]
            )
        )
        row, is_async = draft.pick([k, f"{limit} - 1 - {k}"]), draft.chance(0.3)
        view = f"{source}.subspan(1, {width}).at({row}, 0)"
        draft.line(f"{tile} = dma.copy{'.async' * is_async} {view} => local;")
        draft.line(f"wait {tile};" if is_async else ";")
        draft.line(f"foreach {e} in [{width}] {total}.at({e}) += {tile}.data.at(0, {e});")


def throwing(draft: Draft) -> None:
    """Stores and copies on either side of a call that throws in one iteration."""
    width, count = draft.size(1, 4), draft.between(2, 4)
    source, target = (draft.parameter([count, width]) for _ in range(2))
    done, when = draft.parameter([2]), draft.wild(-1, range(count))
    k, e, tile, name = draft.name("k"), draft.name("e"), draft.name("t"), draft.pick([*THROWERS])
    draft.host_functions[name] = THROWERS[name].format(draft.element)
    row = f".subspan(1, {width}).at({k}, 0)"
    statements = [
        f"{done}.at(0) += 1;",
        f"{done}.at(1) = {k};",
        f"foreach {e} in [{width}] {tile}.at(0, {e}) += {source}.at({k}, {e});",
        f"foreach {e} in [{width}] {target}.at({k}, {e}) = 3;",
    ]
    argument = draft.pick([tile, f"&{tile}.at(0, 0)"])
    chosen = [*draft.shuffled(statements)[: draft.between(0, 3)]]
    chosen.insert(draft.between(0, len(chosen)), f"call {name}({argument}, {k} == {when});")
    with draft.body(f"foreach {k} in [{count}]{draft.pick(['', '', ' : unroll'])}"):
        draft.line(f"{storage(draft)} {draft.element} [1, {width}] {tile} {{2}};")
        for statement in chosen:
            draft.line(statement)
        if draft.chance(0.6):
            draft.line(f"dma.copy {tile} => {target}{row};")


def namesake(draft: Draft) -> None:
    """The file declares a function that only reads, and the call is to another of that name."""
    size = draft.size(2, 5)
    source, target, tile = draft.parameter([size]), draft.parameter([size]), draft.name("g")
    pointer, space = f"const {draft.element}* p", draft.name("mine")
    decoy = draft.pick(
        [
            f"namespace {space} {{ void fill_n({pointer}, int, int) {{}} }}",
            f"struct {space} {{ static void fill_n({pointer}, int, int) {{}} }};",
            f"void fill_n({pointer}, int, int) {{}}",
        ]
    )
    draft.host_functions[decoy.split()[0]] = decoy
    draft.line(f"{tile} = dma.copy {source} => {storage(draft)};")
    draft.line(f"call std::fill_n({tile}.data, 2, 1);")
    draft.line(f"dma.copy {tile}.data => {target};")


def padded_to_constant(draft: Draft) -> None:
    """An extent that is symbolic as it is written, and constant once simplified."""
    whole = draft.pick([6, 16, 64])
    n = draft.integer(draft.between(1, 5), draft.between(1, 5))
    source, target, tile = draft.parameter([n]), draft.parameter([whole]), draft.name("g")
    low, e = draft.between(0, 1), draft.name("e")
    high = f"{plus(whole, -low)} - {source}.span(0)"
    draft.line(f"{tile} = dma.pad<{{{low}}}, {{{high}}}, {{0}}, 1> {source} => {storage(draft)};")
    draft.line(f"foreach {e} in [{whole}] {target}.at({e}) += {tile}.data.at({whole - 1} - {e});")
