"""The VS Code extension is whole, and its grammar keeps up with the language's words."""

import json
import re
import subprocess
from pathlib import Path

from choreo.frontend.tokens import RESERVED_WORDS, UNRESERVED_TYPES, VIEW_MEMBERS
from lsp.editor import CHOREO


def test_the_grammar_colours_each_reserved_word_and_member():
    printed = subprocess.check_output([CHOREO, "lsp", "--vscode-dir"], text=True)
    folder = Path(printed.strip())
    (grammar,) = json.loads((folder / "package.json").read_text())["contributes"]["grammars"]
    rules = json.loads((folder / grammar["path"]).read_text())["repository"]["code"]["patterns"]
    coloured = re.compile("|".join(rule["match"] for rule in rules if "match" in rule))
    words = (*RESERVED_WORDS, *UNRESERVED_TYPES, *(f".{member}" for member in VIEW_MEMBERS))
    assert [word for word in words if not coloured.search(word)] == []
    assert not any(map(coloured.search, ("step", "event", "tile", "f32x")))
