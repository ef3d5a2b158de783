"""Regions whose threads work together: shared buffers, collective DMA, barriers and atomics."""

from collections.abc import Iterator
from contextlib import contextmanager

from .draft import Draft, Index, listed
from .places import place
from .transfers import named, operation, store


@contextmanager
def _threads(draft: Draft, declaration: str = "") -> Iterator[Index]:
    """A thread-level region, with a declaration just outside it or just inside."""
    thread = Index(draft.name("q"), draft.size(2, 4), is_parallel=True)
    declaration = declaration.replace("THREADS", str(thread.bound))
    outside = declaration and draft.chance(0.5)
    if outside:
        draft.line(declaration)
    with draft.body(f"parallel {thread.name} by {thread.bound}", thread):
        if declaration and not outside:
            draft.line(declaration)
        yield thread


def _cell(draft: Draft) -> str:
    return f"{named(draft, place(draft, [1], own=True))}.at(0)"


def collective(draft: Draft) -> None:
    """The block loads tiles once, and each thread uses its part."""
    with _threads(draft) as thread:
        q, k, rounds, width = thread.name, draft.name("k"), draft.size(1, 3), draft.between(1, 3)
        total, shape = draft.name("a"), [thread.bound, width]
        draft.line(f"{draft.element} {total} = 0;")
        with draft.body(f"foreach {k} in [{rounds}]", Index(k, rounds)):
            uniform = [index for index in draft.indices if index != thread]
            future, is_async = draft.name("g"), draft.chance(0.5)
            source = place(draft, shape, by_dma=True, indices=uniform)
            draft.line(f"{future} = dma.copy{'.async' * is_async} {source} => shared;")
            if is_async:
                draft.line(f"wait {future};")
            row = draft.pick([q, f"({q} + 1) % #{q}"])
            draft.line(f"{total} += {future}.data.at({row}, {width - 1});")
            if draft.chance(0.5):
                draft.line("sync.shared;")
                draft.line(f"{future}.data.at({q}, 0) = {total};")
                op, made = operation(draft, shape)
                output = place(draft, made, own=True, by_dma=True, indices=uniform)
                draft.line(f"dma.{op} {future}.data => {output};")
            elif draft.chance(0.4):
                store(draft, f"{future}.chunkat({q}, _)", [1, width])
        draft.line(f"{_cell(draft)} = {total};")


def exchange(draft: Draft) -> None:
    """Threads pass values round through a shared buffer, in a loop with barriers and exits."""
    buffer, value, k = draft.name("t"), draft.name("a"), draft.name("k")
    with _threads(draft, f"shared {draft.element} [THREADS] {buffer} {{1}};") as thread:
        q, rounds, own = thread.name, draft.size(1, 3), draft.name("t")
        draft.line(f"{draft.element} {value} = {_cell(draft)};")
        draft.line(f"local {draft.element} [2] {own} {{2}};")
        counted = draft.chance(0.7)
        if not counted:
            draft.line(f"mutable int {k} = -1;")
        with draft.body(f"foreach {k} in [{rounds}]" if counted else f"while (++{k} < {rounds})"):
            draft.line(f"{buffer}.at({q}) = {value};")
            if draft.seeds("divergent-barrier"):
                draft.line(f"if ({q} > 0) sync.shared;")
            if not draft.seeds("data-race", 0.3):
                draft.line("sync.shared;")
            draft.line(f"{own}.at({k} % 2) += {buffer}.at(({q} + 1) % #{q});")
            test = draft.name("b")
            draft.line(f"bool {test} = {draft.pick([f'{k} == 1', f'{buffer}.at(0) > 20'])};")
            draft.line(draft.pick(["sync.shared;", f"inthreads ({q} == 0) {{ {value} += 1; }}"]))
            if draft.chance(0.5):
                draft.line(f"if ({test}) {draft.pick(['break', 'continue', 'yield'])};")
            elif draft.chance(0.3):
                draft.line(f"if ({q} == 1) continue;")
            draft.line(f"{value} = {own}.at(0) - {own}.at(1);")
        if draft.chance(0.3):
            draft.line(f"if ({q} % 2 == 1) yield;")
        draft.line(f"{_cell(draft)} = {value} + {own}.at(0);")


def tree_sum(draft: Draft) -> None:
    buffer, step, q = draft.name("t"), draft.name("c"), draft.name("q")
    count, result = draft.pick([2, 4]), _cell(draft)
    with draft.body(f"parallel {q} by {count}", Index(q, count, is_parallel=True)):
        draft.line(f"shared {draft.element} [{count}] {buffer};")
        draft.line(f"{buffer}.at({q}) = {_cell(draft)};")
        draft.line(f"mutable int {step} = {count // 2};")
        with draft.body(f"while ({step} > 0)"):
            draft.line("sync.shared;")
            draft.line(f"if ({q} < {step}) {buffer}.at({q}) += {buffer}.at({q} + {step});")
            draft.line(f"{step} /= 2;")
        guard = "" if draft.seeds("data-race", 0.4) else f"if ({q} == 0) "
        draft.line(f"{guard}{result} = {buffer}.at(0);")


def atomics(draft: Draft) -> None:
    """One operation that commutes, so that the result is the same in any order."""
    type = draft.pick(["s32", "u32", "s64", "u64", "f32"])
    draft.may_reorder_sums = True
    bins = draft.parameter([2], element=type)
    kind = draft.pick(["add", "sub", "min", "max", *(["and", "or", "xor"] * (type != "f32"))])
    with _threads(draft) as thread:
        data = draft.parameter([thread.bound], element=type)
        arguments = [f"{bins}.at({thread.name} % 2)", f"{data}.at({thread.name})"]
        if draft.seeds("data-race", 0.5):
            draft.line(f"{bins}.at(0) += {arguments[1]};")
        else:
            draft.line(f"__atomic_{kind}({listed(arguments)});")
