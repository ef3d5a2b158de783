"""Helpers, templates and included files in an editor. `‸` marks the cursor."""

import pytest
from lsp.editor import at, places
from lsprotocol import types as lsp

LIBRARY = """\
constexpr int TILE = 4;
using Real = f32;

template <typename T, int AT>
__co_inline__ T pick(T [N] row) {
  if (N < 2) return 0;
  part = row.subspan(TILE).at(0);
  return part.at(AT);
}
"""
MAIN = """\
#include "sub/../lib.co"
template <typename T>
__co__ T first(T [8] x) { return pick<T, 0>(x); }

__co__ Real last(f32 [16] y) { return pick<f32, TILE - 1>(y); }
int main() { first<s32>(a); }
"""


@pytest.fixture(autouse=True)
def library(editor):
    (editor.folder / "sub").mkdir(exist_ok=True)
    (editor.folder / "lib.co").write_text(LIBRARY)
    yield
    if editor.uri("lib.co") in editor.texts:
        editor.close("lib.co")


def test_an_error_in_a_helper_is_shown_at_its_use(editor):
    assert editor.diagnostics(MAIN) == []
    (found,) = editor.diagnostics(MAIN.replace("TILE - 1", "TILE"))
    assert found.code == "out-of-bounds" and found.message.startswith("lib.co:8: ")
    assert editor.text_of(found.range).startswith("pick")
    origin = found.related_information[0].location
    assert (origin.uri, origin.range.start.line + 1) == (editor.uri("lib.co"), 8)


def test_saving_a_library_checks_its_users_again(editor):
    assert editor.diagnostics(MAIN) == []
    broken = LIBRARY.replace("return 0;", "return 0 +;")
    assert [each.code for each in editor.diagnostics(broken, "lib.co")] == ["syntax"]
    (editor.folder / "lib.co").write_text(broken)
    saved = lsp.TextDocumentIdentifier(editor.uri("lib.co"))
    editor.tell("textDocument/didSave", lsp.DidSaveTextDocumentParams(saved))
    (found,) = editor.published().diagnostics
    assert (found.code, editor.text_of(found.range)) == ("syntax", "sub/../lib.co")


@pytest.mark.parametrize(
    ("fragment", "file", "place"),
    [
        ("return ‸pick<T", "lib.co", (5, 17)),
        ("‸TILE - 1", "lib.co", (1, 15)),
        ("‸Real", "lib.co", (2, 7)),
        ("pick<‸T", "a.co", (2, 20)),
        ("(‸x)", "a.co", (3, 22)),
        ("{ ‸first", "a.co", (3, 10)),
    ],
)
def test_definition(editor, fragment, file, place):
    found = editor.definition(at(fragment, MAIN))
    assert (found.uri, *places([found])) == (editor.uri(file), place)


def test_references_are_sought_in_the_open_files(editor):
    editor.write(MAIN)
    found = editor.references(at("T ‸pick", LIBRARY), "lib.co")
    assert [each.uri for each in found] == [editor.uri(), editor.uri(), editor.uri("lib.co")]
    assert places(found) == [(3, 34), (5, 39), (5, 17)]


def test_a_name_has_a_type_for_each_use(editor):
    text = MAIN.replace('#include "sub/../lib.co"', LIBRARY)
    shown = editor.hover(at("return ‸part", text))
    assert shown == "part: global s32 [4]\npart: global f32 [4]"
    assert "part«: global s32 [4] | global f32 [4]» =" in editor.with_hints(text)
    assert editor.hover(at("(‸x)", text)) == "x: global s32 [8]"


def test_a_helper_that_nothing_uses_still_has_its_names(editor):
    assert places([editor.definition(at("return ‸part", LIBRARY))]) == [(7, 3)]
    assert places(editor.references(at("int ‸AT", LIBRARY))) == [(4, 27), (8, 18)]
    unclosed = LIBRARY.replace("part.at(AT);\n}", "‸")
    assert {"part", "row", "N", "T", "AT", "TILE"} <= editor.completions(unclosed).keys()
