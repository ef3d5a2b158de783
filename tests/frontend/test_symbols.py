"""The symbol table, and the source ranges that diagnostics underline."""

import pytest
from choreo.frontend.importer import import_choreo, import_with_symbols

from choreo_dialect.diagnostics import Diagnostics, Location

PROGRAM = b"""#define TILE tile
__co__ void f(f32 [6, N] x, f32 [N] y) {
  s : [2, N / 4];
  mutable int count = 0;
  parallel p by 3 foreach t in [4] {
    tile = dma.copy x.chunkat(p, t) => local;
    count = TILE.span(0);
  }
}
"""


def table():
    (only,) = import_with_symbols(PROGRAM, "f.co", {}, Diagnostics()).symbol_tables
    return only


def test_kinds_and_types():
    symbols = table()
    assert [(s.name, s.kind, symbols.type_of(s)) for s in symbols.symbols] == [
        ("x", "buffer", "global f32 [6, N]"),
        ("N", "constant", "s32"),
        ("y", "buffer", "global f32 [N]"),
        ("s", "shape", "[2, N / 4]"),
        ("count", "variable", "s32"),
        ("p", "bounded", "in [3]"),
        ("t", "bounded", "in [4]"),
        ("tile", "future", "local f32 [2, N / 4]"),
    ]


@pytest.mark.parametrize(
    ("place", "declaration", "references"),
    [
        ((3, 11), (2, 23, 24), [(2, 34, 35), (3, 11, 12)]),
        ((4, 19), (4, 15, 20), [(7, 5, 10)]),
        ((7, 15), (6, 5, 9), [(7, 13, 17)]),  # through a macro
    ],
)
def test_a_place_leads_to_the_declaration_and_its_references(place, declaration, references):
    symbol = table().symbol_at(Location("f.co", *place))
    spans = [(a.line, a.column, b.column) for a, b in (symbol.declaration, *symbol.references)]
    assert spans == [declaration, *references]


def test_a_place_between_names_has_no_symbol():
    assert table().symbol_at(Location("f.co", 4, 20)) is None


@pytest.mark.parametrize(
    ("line", "marks"),
    [
        ("a = missing + 1;", "    ^~~~~~~"),
        ("a = x.at(0) % 2;", "    ~~~~~~~~^~~"),
        ("a = x.at(0, // two\n  1);", "    ~~^~~~~"),
        ("a = 1 while;", "      ^~~~~"),
        ("a = 1\n", "     ^"),
    ],
)
def test_diagnostics_underline_their_range(line, marks):
    diagnostics = Diagnostics()
    import_choreo(f"__co__ void f(f32 [4] x) {{\n{line}\n}}".encode(), "f.co", {}, diagnostics)
    assert diagnostics.render().split("\n")[2] == marks


def test_events_fragments_and_unreachable_code():
    program = b"""__co__ void f(f16 [64, 16] a) { parallel by 1 : group-4 {
      event ring[3]; c = mma.fill 0; p = mma.row.row.async c, a, a; wait p, ring[0];
      yield; foreach i in [4];
    } }"""
    (symbols,) = import_with_symbols(program, "f.co", {}, Diagnostics()).symbol_tables
    found = [(s.name, symbols.type_of(s), len(s.references)) for s in symbols.symbols[1:-1]]
    assert found == [("ring", "event [3]", 1), ("c", "frag f16 [64, 64]", 1), ("p", "future", 1)]
    assert symbols.type_of(symbols.symbols[-1]) == "bounded"
