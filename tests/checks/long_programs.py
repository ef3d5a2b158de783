"""Correct functions of about `n` statements, each long in another way."""

HEAD = "__co__ void f(f32 [R, N] x, f32 [R, N] y, s32 [N] ids, int n) {\n"


def function(n, piece, *, before="", after=""):
    """`piece` is repeated with `{i}` counting up."""
    repeats = n // piece.count(";")
    body = "\n".join(piece.replace("{i}", str(i)) for i in range(repeats))
    return f"{HEAD}{before}\n{body}\n{after}\n}}\n".replace("{count}", str(repeats))


def program(piece, before="", after=""):
    return lambda n: function(n, piece, before=before, after=after)


PROGRAMS = {
    "elements": program("y.at(0, {i}) = x.at(0, {i});"),
    "elements_of_threads": program("y.at(p, {i}) += x.at(p, {i});", "parallel p by R {", "}"),
    "interleaved_threads": program("y.at(0, {i} * 8 + p) += 1;", "parallel p by 8 {", "}"),
    "copies_on_one_buffer": program(
        "dma.copy x.subspan(1, 4).at(p, {i}) => t; dma.copy t => y.subspan(1, 4).at(p, {i});",
        "parallel p by R { local f32 [1, 4] t;",
        "}",
    ),
    "copies_within_one_buffer": program(
        "dma.copy t.subspan(4).at({i}) => t.subspan(4).at({i} + 1);",
        "local f32 [4 * {count} + 4] t; foreach i in [4] t.at(i) = 0;",
    ),
    "futures": program(
        "g{i} = dma.copy.async x.subspan(1, 4).at(p, {i}) => local; wait g{i};"
        " dma.copy g{i}.data => y.subspan(1, 4).at(p, {i});",
        "parallel p by R {",
        "}",
    ),
    "one_future": program(
        "f = dma.copy.async x.subspan(1, 4).at(0, {i}) => local; wait f;"
        " dma.copy f.data => y.subspan(1, 4).at(0, {i});",
        "f = dma.any;",
    ),
    "swapped_futures": program(
        "g = dma.copy.async x.subspan(1, 4).at(0, {i}) => local; wait f;"
        " dma.copy f.data => y.subspan(1, 4).at(0, {i}); swap(f, g);",
        "f = dma.copy.async x.subspan(1, 4) => local; g = dma.any;",
        "wait f;",
    ),
    "regions": program("parallel p by R { foreach j in [N] y.at(p, j) += x.at(p, j) * {i}; }"),
    "barriers": program(
        "t.at(q) = {i}; sync.shared; y.at(0, q) += t.at(31 - q); sync.shared;",
        "parallel q by 32 { shared f32 [32] t;",
        "}",
    ),
    "collective_copies": program(
        "g{i} = dma.copy x.subspan(1, 32).at(b, {i}) => shared; y.at(b, q) += g{i}.data.at(0, q);",
        "parallel b by R, q by 32 {",
        "}",
    ),
    "else_if": program("else if (n == {i}) y.at(0, {i}) = 1;", "if (n < 0) y.at(0, 0) = 0;"),
    "else_if_with_futures": program(
        "else if (n == {i}) f = dma.copy.async x.subspan(1, 4).at(0, {i}) => local;",
        "f = dma.any; if (n < 0) y.at(0, 0) = 0;",
        "wait f;",
    ),
    "else_if_of_threads": program(
        "else if (p == {i}) y.at(0, {i}) = 1;", "parallel p by n { if (p < 0) y.at(0, 0) = 0;", "}"
    ),
    "early_returns": program("if (ids.at(0) == {i}) return; y.at(0, n + {i}) = 1;"),
    "variables": program(
        "if (n > {i}) k += 1; foreach j in [2] k += j; y.at(0, k) = 1;", "mutable int k = 0;"
    ),
    "buffers": program(
        "local f32 [8] t{i}; foreach j in [8] t{i}.at(j) = j; y.at(0, 0) += t{i}.at(3);"
    ),
    "loops": program("foreach j in [n] y.at(0, j + {i}) = x.at(0, ids.at(j));"),
}


def all_in_flight(n):
    copies = [
        f"g{i} = dma.copy.async x.subspan(1, 4).at(0, {i}) => y.subspan(1, 4).at(0, {i});"
        for i in range(n // 2)
    ]
    return HEAD + "\n".join([*copies, *(f"wait g{i};" for i in range(n // 2))]) + "\n}\n"


def chained_futures(n):
    copies = [f"g{i + 1} = dma.copy.async g{i}.data => local after g{i};" for i in range(n)]
    return HEAD + "\n".join(["g0 = dma.copy.async x => local;", *copies, f"wait g{n};\n}}\n"])


PROGRAMS |= {"all_in_flight": all_in_flight, "chained_futures": chained_futures}
