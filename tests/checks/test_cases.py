"""Each function in cases/ gets the diagnostics and run-time checks that its comments ask for."""

from pathlib import Path

import pytest

from checks.marks import disagreements, functions_in

CASES = {
    f"{path.stem}-{name}": source
    for path in sorted((Path(__file__).parent / "cases").glob("*.co"))
    for name, source in functions_in(path).items()
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    assert disagreements(CASES[name]) == []
