"""The generated reference says what the definitions say."""

import runpy
from pathlib import Path

from choreo.passes import registry

from choreo_dialect.ops import Choreo

GENERATOR = Path(__file__).parents[2] / "docs" / "generate_reference.py"


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(GENERATOR))["pages"]().items():
        assert path.read_text() == text, "run `make reference`"


def test_everything_is_described():
    passes = (load() for load in registry.PASSES.values())
    for kind in (*Choreo.operations, *Choreo.attributes, *passes):
        # A dataclass without a docstring gets its signature for one.
        assert kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}("), kind.name
