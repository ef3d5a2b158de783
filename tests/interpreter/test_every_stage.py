"""The interpreter runs IR wherever the CPU pipeline is stopped."""

from collections import Counter
from random import Random

import pytest
from choreo.passes import registry
from choreo.tools.driver import Compilation
from differential.compare import (
    O2,
    PIPELINED,
    difference,
    first_wrong_pass,
    interpreted,
    reference,
)
from differential.generator import generate

from choreo_dialect.module import functions


@pytest.mark.parametrize("seed", range(300, 312))
def test_each_pass_keeps_the_meaning(seed: int) -> None:
    program = generate(Random(seed), faulty=False, small=True)
    expected = reference(program, Counter())
    compilation = Compilation(program.source.encode(), "kernel.co")
    (function,) = functions(compilation.module)
    for name in registry.CHECK:
        compilation.run([name])
        effects, _ = interpreted(function, expected.calls[0])
        assert difference(expected.effects[0], effects, exact_code=True) is None, name
    assert first_wrong_pass(expected, PIPELINED[2] if seed % 2 else O2) is None
