"""Whatever has been typed so far, every feature answers."""

from pathlib import Path

import pytest
from choreo.tools.lsp.completion import completions
from choreo.tools.lsp.diagnostics import diagnostics
from choreo.tools.lsp.highlights import semantic_tokens
from choreo.tools.lsp.positions import Positions
from choreo.tools.lsp.revision import Revision, Superseded
from choreo.tools.lsp.shapes import hover, inlay_hints
from choreo.tools.options import Options
from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

EXAMPLES = Path(__file__).parents[2] / "examples"


def use_everything(name, text):
    revision = Revision(name, text, Options())
    index, positions = revision.index, Positions(revision, "file:///a.co", PositionCodec())
    end = lsp.Position(text.count("\n"), len(text.rpartition("\n")[2]))
    completions(index, positions.place(end))
    inlay_hints(index, positions, lsp.Range(lsp.Position(0, 0), end))
    for word in index.words[name]:
        hover(index, positions, word.at)
    assert all(number >= 0 for number in semantic_tokens(index, positions).data)
    return diagnostics(revision, positions)


@pytest.mark.parametrize("stride", [151, pytest.param(5, marks=pytest.mark.slow)])
@pytest.mark.parametrize("example", ["double_buffer.co", "ring_gemm.co"])
def test_each_prefix_of_a_function(example, stride):
    text = (EXAMPLES / example).read_text()
    for end in range(text.index("__co__") + len("__co__"), text.index("\n}"), stride):
        codes = {each.code for each in use_everything(str(EXAMPLES / example), text[:end])}
        assert "syntax" in codes, text[:end]


def test_an_edit_stops_the_check():
    revision = Revision("a.co", "__co__ void f() {}", Options())
    revision.is_superseded = True
    with pytest.raises(Superseded):
        revision.check()
