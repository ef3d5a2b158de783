"""Each function in cases/ gets the diagnostics and run-time checks that its comments ask for."""

import pytest
from checks.marks import ALL_WARNINGS, CASES, disagreements

SMALL_SCRATCHPADS = ALL_WARNINGS._replace(local_bytes=2048, shared_bytes=4096)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    options = SMALL_SCRATCHPADS if name.startswith("scratchpad") else ALL_WARNINGS
    assert disagreements(CASES[name], options) == []
