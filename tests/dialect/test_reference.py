"""The generated reference says what the definitions say."""

import re
import runpy
from pathlib import Path

from choreo.passes import registry
from choreo.tools.ir_text import parse_ir

from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops import Choreo

GENERATOR = Path(__file__).parents[2] / "docs" / "generate_reference.py"
SPELLINGS = {"asynchronous": "async", "sym_name": "@name", "pairs": "where"}


def test_the_reference_is_current(monkeypatch):
    monkeypatch.syspath_prepend(GENERATOR.parent)
    for path, text in runpy.run_path(str(GENERATOR))["pages"]().items():
        assert path.read_text() == text, "run `make reference`"


def test_each_op_has_an_example_that_parses_and_a_syntax_with_all_its_words():
    page = (GENERATOR.parent / "reference/dialect.md").read_text()
    entries = re.findall(r"(?s)### `([\w.]+)`.*?```text\n(.*?)```.*?```mlir\n(.*?)```", page)
    assert {name for name, _, _ in entries} == {op.name for op in Choreo.operations}
    for name, syntax, example in entries:
        module = parse_ir(example.encode(), "example.mlir", diagnostics := Diagnostics())
        assert diagnostics.render() == ""
        op = next(op for op in module.walk() if op.name == name)
        if op.regions:  # Their syntax is written by hand.
            for field in op.get_irdl_definition().properties:
                assert SPELLINGS.get(field, field) in syntax, (name, field)


def test_everything_is_described():
    passes = (load() for load in registry.PASSES.values())
    for kind in (*Choreo.operations, *Choreo.attributes, *passes):
        # A dataclass without a docstring gets its signature for one.
        assert kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}("), kind.name
