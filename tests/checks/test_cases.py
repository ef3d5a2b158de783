"""Each function in cases/ gets the diagnostics and run-time checks that its comments ask for."""

from pathlib import Path

import pytest

from checks.marks import ALL_WARNINGS, disagreements, functions_in

SMALL_SCRATCHPADS = ALL_WARNINGS._replace(local_bytes=2048, shared_bytes=4096)
CASES = {
    f"{path.stem}-{name}": source
    for path in sorted((Path(__file__).parent / "cases").glob("*.co"))
    for name, source in functions_in(path).items()
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    options = SMALL_SCRATCHPADS if name.startswith("scratchpad") else ALL_WARNINGS
    assert disagreements(CASES[name], options) == []
