"""`choreo lsp`, through a real client. `‸` marks the cursor."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from lsp.editor import CHOREO, CURSOR, at, places
from lsprotocol import types as lsp

ROOT = Path(__file__).parents[2]
PROGRAM = """\
#define ROWS 6
void scale(float* tile, int count);

__co__ auto twice(f32 [ROWS, N] x, f32 [ROWS, WIDTH] bias) {
  f32 [x.span] y;
  parallel p by ROWS {
    foreach step in [N / 8] {
      tile = dma.copy.async x.subspan(1, 8).at(p, step) => local;
      wait tile;
      call scale(tile.data, 8);
      dma.copy tile.data => y.subspan(1, 8).at(p, step);
    }
    foreach x in [2] y.at(p, 0) += bias.chunkat(p, _).at(0, x);
  }
  return y;
}

int main() { twice(a, b); }
"""
UNCLOSED = """\
__co__ void f(f32 [8, 64] x,
              int n) {
  parallel p by 8 {
    row = x.chunkat(p, _);
    foreach i in [65] {
      row.at(0, i) = 1;
      ‸"""


def test_diagnostics_follow_the_edits(editor):
    assert editor.diagnostics(PROGRAM) == []
    (found,) = editor.diagnostics(PROGRAM.replace("x in [2]", "x in [33]"))
    assert (found.code, found.severity) == ("out-of-bounds", lsp.DiagnosticSeverity.Error)
    assert "x = 32" in found.message
    assert editor.text_of(found.range) == "bias.chunkat(p, _).at(0, x)"
    assert editor.diagnostics(PROGRAM) == []


def test_diagnostics_are_those_of_the_command_line(editor):
    text = PROGRAM.replace("wait tile;", "int k = 1 & 2 * p;").replace("return y", "return z")
    command = [CHOREO, "check", "-DWIDTH=32", "--diagnostics-format=json", "-"]
    expected = json.loads(subprocess.run(command, input=text.encode(), capture_output=True).stderr)
    assert {"error", "warning"} == {each["severity"] for each in expected}
    for found, wanted in zip(editor.diagnostics(text), expected, strict=True):
        assert found.severity.name.lower() == wanted["severity"]
        assert found.message.split("\n")[0] == wanted["message"]
        related = [each.location for each in found.related_information or ()]
        assert [line for line, _ in places(related)] == [note["line"] for note in wanted["notes"]]


def test_the_last_of_a_burst_of_edits_is_checked(editor):
    for size in range(1, 30):
        editor.write(f"__co__ void f(f32 [4] x) {{ x.at({size}) = 0; }}")
    (found,) = editor.diagnostics("__co__ void f(f32 [4] x) { x.at(30) = 0; }")
    assert "30" in found.message


@pytest.mark.parametrize("typed", ["", "row.", "dma.copy row =>", "if (n > "])
@pytest.mark.parametrize("rest", ["", "\n\nint main() {}\n", "\n  }\n}\n"])
def test_a_half_written_function_is_checked(editor, typed, rest):
    text = UNCLOSED.replace(CURSOR, typed + CURSOR) + rest
    found = {each.code: each.message for each in editor.diagnostics(text)}
    assert found.keys() == {"syntax", "out-of-bounds"}
    assert "i = 64" in found["out-of-bounds"]
    assert ("chunkat" if typed == "row." else "i") in editor.completions(text)


def test_columns_count_utf16_units_and_lines_end_in_any_way(editor):
    text = "// \f\r\n__co__ void f(f32 [4] größe) { /* 😀😀 */ größe‸.at(4) = 0; }\r\n"
    (found,) = editor.diagnostics(text)
    assert editor.text_of(found.range) == "größe.at(4)"
    assert editor.hover(text) == "größe: global f32 [4]"


def test_a_file_that_cannot_be_checked_does_not_look_clean(editor):
    (found,) = editor.diagnostics("builtin.module {}", "saved.mlir")
    editor.close("saved.mlir")
    assert "holds IR" in found.message


def test_closing_a_file_clears_its_diagnostics(editor):
    assert editor.diagnostics("__co__ void f() { g = h; }", "closed.co")
    editor.close("closed.co")
    assert not editor.published("closed.co").diagnostics


@pytest.mark.parametrize(
    ("fragment", "shown"),
    [
        ("return ‸y", "y: global f32 [6, N]"),
        ("wait tile‸", "tile: local f32 [1, 8]"),
        ("+= bi‸as", "bias: global f32 [6, 32]"),
        (".at(0, ‸x)", "x in [2]"),
        ("bias.chun‸kat", "global f32 [1, 32]"),
        ("x.subspan(1, 8).a‸t", "global f32 [1, 8]"),
        ("by RO‸WS", "#define ROWS 6"),
        ("{ tw‸ice", "__co__ auto twice(f32 [ROWS, N] x, f32 [ROWS, WIDTH] bias)"),
        ("para‸llel", None),
        ("y.a‸t(p, 0)", None),
    ],
)
def test_hover(editor, fragment, shown):
    assert editor.hover(at(fragment, PROGRAM)) == shown


def test_inlay_hints_are_those_of_the_manual(editor):
    shown = re.search(r"```text\n(.*?)```", (ROOT / "docs/editor.md").read_text(), re.S)[1]
    assert editor.with_hints(re.sub("«.*?»", "", shown)) == shown


def test_what_is_spelled_out_or_comes_from_a_macro_gets_no_hint(editor):
    text = """#define COPY(v) t = dma.copy v.chunk(2).at(0) => local
    __co__ void f(f32 [8] x, int n) {
      local f32 [4] a, b[2];
      s : [2, 4];
      foreach {i, j} in [2, n] dma.copy x.subspan(4).at(i) => a;
      COPY(x);
    }"""
    assert editor.with_hints(text) == text


@pytest.mark.parametrize(
    ("fragment", "place"),
    [
        ("async ‸x", (4, 33)),
        (".at(0, ‸x)", (13, 13)),
        ("[‸N / 8]", (4, 30)),
        ("(p, ‸step)", (7, 13)),
        ("by ‸ROWS", (1, 9)),
        ("call ‸scale", (2, 6)),
        ("{ ‸twice", (4, 13)),
    ],
)
def test_definition(editor, fragment, place):
    assert places([editor.definition(at(fragment, PROGRAM))]) == [place]


def test_references_tell_shadowed_names_apart(editor):
    assert places(editor.references(at("N] ‸x", PROGRAM))) == [(4, 33), (5, 8), (8, 29)]
    assert places(editor.references(at("foreach ‸x", PROGRAM), with_declaration=False)) == [
        (13, 61)
    ]


def test_references_reach_into_broken_statements(editor):
    text = "__co__ void f(f32 [4] ‸x) {\n  y.at(0) = x.at(0) +;\n  z.at(x.at(1)) = x.at(2);\n}"
    assert places(editor.references(text)) == [(1, 23), (2, 13), (3, 8), (3, 19)]


def test_completion_offers_the_names_in_scope(editor):
    inside = editor.completions(at("‸wait tile", PROGRAM))
    assert inside["tile"] == "tile: local f32 [1, 8]"
    assert {"x", "N", "step", "ROWS", "foreach", "f16", "__exp"} <= inside.keys()
    assert not {"tile", "p"} & editor.completions(at("‸return y", PROGRAM)).keys()
    assert not {"y", "foreach"} & editor.completions(at("{ ‸twice", PROGRAM)).keys()


@pytest.mark.parametrize(
    ("typed", "offered", "withheld"),
    [
        ("dma.", {"copy", "pad"}, "at"),
        ("dma.transp<1, 0>.as", {"async", "zfill"}, "copy"),
        ("mma.row.", {"row", "col"}, "fill"),
        ("sync.", {"shared"}, "at"),
        ("tile.", {"data", "span"}, "copy"),
        ("x.chunk(1, 2).", {"at"}, "data"),
        ("call ", {"scale"}, "twice"),
        ("f32 v = 1.", set(), "at"),
        ("// x", set(), "x"),
        ('println("x', set(), "x"),
    ],
)
def test_completion_follows_the_context(editor, typed, offered, withheld):
    found = editor.completions(PROGRAM.replace("wait tile;", typed + CURSOR))
    assert offered <= found.keys() and withheld not in found


def test_semantic_tokens_tell_keywords_from_names(editor):
    text = "int event;\n__co__ void f(int step) { event e; mma = __exp(step); sync.shared; }"
    assert editor.tokens(text) == [
        *("__co__:keyword", "void:type", "f:function.declaration"),
        *("int:type", "step:parameter.declaration.readonly"),
        *("event:keyword", "e:event.declaration"),
        *("mma:variable.declaration.readonly", "__exp:function.defaultLibrary"),
        *("step:parameter.readonly", "sync:keyword", "shared:keyword"),
    ]


@pytest.mark.parametrize(("word", "message"), [("-Wbad", "-Wbad"), ("a.co", "from the editor")])
def test_a_bad_command_line_is_refused_at_once(word, message):
    done = subprocess.run([CHOREO, "lsp", word], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
